"""`kreplay doctor`: says before any incident whether a service will replay."""
