"""A seam is a place where the tap stands between the service and something that it calls: a clock, a Kafka client.

Each seam has `record(recorder)` and `replay(player)`, and a library's seam gets the library's module as well.
`table.py` lists them, and `start.py` installs them.
"""
