"""Reads a fixture without running a build: verification, pages of records, export and a summary.

It may import `storage.store`, `infra`, `model` and the tap's `core`.
"""
