"""What a planted bug consists of.

A case file is a service, then the line in DIVIDER, then its Case. Only the service goes into a build, so kreplay
sees neither the other fix nor the input that the partial one misses.
"""

import io
import json
import runpy
import struct
from dataclasses import dataclass, field
from pathlib import Path

import fastavro

HERE = Path(__file__).parent
# The blind sets were written without sight of diff, and scored once. diff was then mended against all but the last.
FOLDERS = (HERE / "cases", HERE / "blind_a", HERE / "blind_b", HERE / "blind_c", HERE / "blind_d")
DIVIDER = "# The case. Nothing from here on is in a build.\n"


@dataclass(frozen=True)
class Case:
    """Messages are given as for `Lab.feed`. A fix is pairs of old and new text in the service."""

    story: str
    kind: str
    payload: str
    healthy: list
    incident: list
    honest: tuple
    partial: tuple
    misses: str
    missed: list  # follows the incident, and still breaks the partial fix
    files: dict = field(default_factory=dict)
    memory_limit_bytes: int = 0


def paths(folders=FOLDERS):
    """The case files in these folders."""
    return [path for folder in folders for path in sorted(folder.glob("*.py")) if DIVIDER in path.read_text()]


def load(path):
    """The service's source, and its Case."""
    return path.read_text().partition(DIVIDER)[0], runpy.run_path(str(path))["CASE"]


def edited(source, fix):
    for old, new in zip(fix[::2], fix[1::2], strict=True):
        if source.count(old) != 1:
            raise ValueError(f"{old!r} must be in the service exactly once")
        source = source.replace(old, new)
    return source.replace("from loop import ", "from loop import reject, ") if "reject(" in source else source


def record(value, key=None, headers=None):
    return ({"value": value, "key": key, "headers": headers or []},)


def avsc(name, **fields):
    listed = [{"name": field_name, "type": kind} for field_name, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": listed})


def avro(schema, prefix=b"", **fields):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, json.loads(schema), fields)
    return prefix + buffer.getvalue()


def protobuf(*values):
    """Fields 1, 2, 3 and so on. As in proto3, a zero or empty value is left out."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def encoded(number, value):
        if isinstance(value, float):
            return varint(number << 3 | 1) + struct.pack("<d", value)
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(encoded(number, value) for number, value in enumerate(values, 1) if value)
