"""HTTP clients: urllib, urllib3 (and so requests), httpx and aiohttp.

Each library is patched just above its sockets, so retries, redirects, cookies and decoding stay the library's own work
in replay. All of them write the same record, which `common.py` describes. `record/` and `replay/` have one module for
each library, and neither imports the other.
"""
