"""Replay jobs: how they are stored, queued, run, scored and audited. Start reading at `service.py`.

The worker, Studio and `kreplay replays` all use this package. It may import the packages below `server`, but neither
`server.worker` nor `server.studio`.
"""
