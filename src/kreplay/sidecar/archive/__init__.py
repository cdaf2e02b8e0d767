"""Archives healthy traffic, for `kreplay sidecar --archive`.

The main loop only copies each new entry of the journal into `backlog.py`, and decodes nothing. On another thread,
`archiver.py` asks `planner.py` for the next stretch of each run, and stores it as a segment or as a gap. When the
backlog is full, new entries are dropped, so the archive never holds up the service or an incident.
"""
