"""SQL drivers, patched at their connections and cursors. Libraries above them, such as SQLAlchemy, work unchanged.

`common.py` describes the record, `record.py` and `replay.py` do what is the same for every driver, and each
subpackage adds what one driver needs. A new DB-API driver builds on `dbapi.py` and `server.py`.
"""
