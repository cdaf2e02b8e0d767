"""The sidecar: moves what the tap records from the rings into the journal, and stores a fixture for each failure.

It has four parts, on threads of their own, so that an outage in one does not hold up the others:

- `main.py` drains the rings into a journal in the spool, and puts each failure with its window into the outbox.
- `mirror.py` copies that journal to Redis.
- `sender.py` turns what is in the outbox into fixtures and triggers.
- `archive/`, if asked to, stores healthy traffic too.

It may import `privacy`, `storage`, `infra`, `model`, and of the tap only what describes the files in the spool.
"""
