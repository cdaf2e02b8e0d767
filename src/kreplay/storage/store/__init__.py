"""The fixture file format, and the object store that holds fixtures, incidents and results.

It may import `storage.encryption`, `infra` and `model`.
"""
