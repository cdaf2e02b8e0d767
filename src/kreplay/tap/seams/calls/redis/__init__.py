"""redis-py, sync and async. It is patched at its clients, above pools and connections, so a replay makes neither."""
