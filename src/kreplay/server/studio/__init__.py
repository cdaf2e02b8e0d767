"""Studio: the web pages and the REST API over a store's incidents and replay jobs.

A request passes `guard.py`, is routed by `app.py` to `api.py` or `pages.py`, and is served by `StudioService`, which
checks what the caller may see. May import `server.jobs`, `server.worker.messages` and the packages below `server`.
"""
