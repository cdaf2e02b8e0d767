"""Where recordings are kept: the journal, the object store, their encryption, and reading them back.

It may import `infra`, `model` and the tap's `core`. It never runs a build.
"""
