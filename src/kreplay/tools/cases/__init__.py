"""Incidents kept as regression tests. A *case* is a fixture and a manifest, in the service's own repository."""
