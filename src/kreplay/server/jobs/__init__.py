"""Replay jobs: how they are stored, leased, run, scored and audited. The worker and Studio share this package."""
