"""The archive: a service's healthy traffic in the store, as fixtures with no failure, called segments.

Each stretch of a run has an index, which either describes a segment or says why there is a gap. docs/architecture.md
has the layout. This package may import `storage.journal`, `storage.store`, `infra` and `model`.
"""
