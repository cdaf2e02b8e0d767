"""Seams for the calls that a service makes to its dependencies, such as HTTP servers, Redis and SQL databases.

Each seam has a `record` side, a `replay` side and a `common` part that says what its CALL records hold. Recording
sides share `writer.py`, and replay sides `matching.py`. `boundary/` is the engine for a library that is recorded at its
API, and the way to add one. All of them import `tap.core`, and never the recorder or the player.
"""
