"""Debugging a replay: breakpoints, the console and an editor's debug adapter."""
