"""Incidents kept as regression tests in the service's own repository.

A *case* is a fixture plus a manifest, and a *library* is a folder of cases. `kreplay library` and the pytest plugin use
this package. May import `diff`, `privacy` and the packages below them.
"""
