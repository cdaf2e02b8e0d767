"""Plumbing that several programs share: files, logs, metrics and Kafka clients.

Of kreplay, it may import only `model` and the tap's `core`.
"""
