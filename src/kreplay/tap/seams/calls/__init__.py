"""Seams for the calls that a service makes to its dependencies: HTTP, Redis and SQL."""
