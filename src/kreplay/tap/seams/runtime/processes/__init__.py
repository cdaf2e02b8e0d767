"""The seam for services that start worker processes. Each worker with a consumer is recorded as a run of its own.

A run's *lineage* says which child it was, such as the third `os.fork` or the second `multiprocessing.Process`.
It imports only `core`.
"""
