"""The journal holds the recent records of each run, in a folder or in Redis. `cut.py` makes a fixture from them.

It may import `storage.store`, `storage.encryption`, `infra`, `model` and the tap's `core`.
"""
