"""The shared, long-running parts of kreplay: replay jobs, the worker that runs them, Studio, and shadow replay.

May import `diff`, `privacy`, `replay`, `formats`, `storage`, `infra`, `model` and `tap.core`; not `sidecar`, `tools` or
`cli`.
"""
