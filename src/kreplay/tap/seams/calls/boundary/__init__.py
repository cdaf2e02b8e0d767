"""The engine that records a client library at its API, and answers it in replay.

A library's seam gives a `Boundary` (`common.py`): a table of the methods that reach the outside, and how to describe a
call to one. `record.py` and `replay.py` do the rest: sync and async calls, calls inside calls, masking, size limits,
errors, the guard and matching. A seam derives from them only to convert results that are not plain values.
"""
