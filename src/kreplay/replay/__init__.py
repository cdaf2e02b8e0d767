"""The controller: kreplay's side of a replay.

It starts a build in a sandboxed process (the host), sends it a fixture, and has `model` judge what the build did.
`execution.py` is the entry point. It may import `storage`, `infra`, `model` and the tap's `core` and `replay`.
"""
