"""Fixture files, and the object store that holds fixtures, incidents and results."""
