"""Records, fixtures, failures, the comparison of outputs, and verdicts.

Nothing here does I/O. Of kreplay, it may import only the tap's `core`.
"""
