"""Reads the result that a psycopg2 cursor holds, straight from libpq.

Fetching the rows through the cursor would run the service's converters a second time. psycopg2 offers
`pgresult_ptr` for this very use.
"""

from __future__ import annotations

import ctypes
from functools import partial


class Libpq:
    """The functions of the libpq that psycopg2 is linked with, which may be a copy of its own."""

    def __init__(self, extension_file: str) -> None:
        library = ctypes.PyDLL(extension_file)  # keeps the GIL, so no other thread frees the result meanwhile
        for name in ("PQfname", "PQgetvalue", "PQcmdStatus"):
            getattr(library, name).restype = ctypes.c_char_p
        library.PQftype.restype = ctypes.c_uint
        self._library = library

    def result_of(self, pointer: int, count: int) -> Result:
        return Result(self._library, ctypes.c_void_p(pointer), count)


class Result:
    """Implements `postgresql.Result`. It is valid only until the cursor's next statement."""

    def __init__(self, library: ctypes.PyDLL, pointer: ctypes.c_void_p, count: int) -> None:
        self._library, self._pointer = library, pointer
        self.status: int = library.PQresultStatus(pointer)
        self.nfields: int = library.PQnfields(pointer)
        self.ntuples: int = library.PQntuples(pointer)
        self.command_status: bytes | None = library.PQcmdStatus(pointer)
        self.command_tuples: int | None = count
        self.fname, self.ftype = partial(library.PQfname, pointer), partial(library.PQftype, pointer)
        self.fmod, self.fsize = partial(library.PQfmod, pointer), partial(library.PQfsize, pointer)
        self.fformat = partial(library.PQfformat, pointer)

    def get_value(self, row: int, index: int) -> bytes | None:
        value: bytes = self._library.PQgetvalue(self._pointer, row, index)
        return None if not value and self._library.PQgetisnull(self._pointer, row, index) else value
