"""The seam for environment variables: the first read of each variable that the service was started with.

It imports only `core`.
"""
