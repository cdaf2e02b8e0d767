"""What runs in a cluster besides the sidecar: the replay worker, its jobs, the shadow replayer and Studio."""
