"""`kreplay doctor`: finds out, before any incident, whether a service will replay.

It records the service briefly, replays that recording, and reports what was not recorded or came out differently.
Start at `examination.py`. May import `sidecar`, the packages below it, and the tap's `doctor_audit`.
"""
