"""HTTP clients. Each library's module meets it just above its sockets, so that retries, redirects, cookies and
decoding stay the library's own work in replay. All write the same record, which `exchanges` describes.
"""
