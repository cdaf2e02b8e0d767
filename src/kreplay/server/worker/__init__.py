"""The worker: it consumes triggers, runs a replay job for each, and publishes the results. Start at `daemon.py`.

May import `server.jobs` and the packages below `server`; not `server.studio`.
"""
