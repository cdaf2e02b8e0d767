"""Tells a webhook of new incidents and of verdicts.

`notices` says what is told, `slack` words it for Slack, and `webhook` makes the request. `claims` decides which of
many processes sends a notice, and `notifier` is the thread that does so.

This package may import `kreplay.storage`, `kreplay.infra` and `kreplay.model`.
"""
