"""What both sides of the asyncpg seam share. Rows are stored as the Python values that asyncpg made of them."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core.values import leaves
from .....core.values.shapes import class_name
from ...common import EncodedRequest
from ..common import StatementRequest, describe, understand

if TYPE_CHECKING:
    from .....core.interfaces.tap import Tap

SEAM = "asyncpg"
PREPARE = "PREPARE"  # recorded only when it fails, because a replay from a snapshot prepares at other moments


class Portal:
    """A cursor on the server. Each batch of its rows is a call, known by the number of rows before it."""

    def __init__(self, sql: str, arguments: Sequence[object]) -> None:
        self.sql, self.arguments, self.position = sql, arguments, 0

    def describe(self, tap: Tap) -> StatementRequest:
        request = describe(tap, SEAM, understand(self.sql), self.arguments)
        if self.position:
            request.data["skip"], request.effect = self.position, False
        return request


def describe_prepare(sql: str) -> StatementRequest:
    return EncodedRequest(SEAM, PREPARE, {"sql": understand(sql).sql})


def is_reset(sql: str) -> bool:
    """Whether this is what a pool runs on each connection that it gets back. It is neither recorded nor answered."""
    return sql.startswith("SELECT pg_advisory_unlock_all();\nCLOSE ALL;")


def make_record(asyncpg: ModuleType, names: Sequence[str], values: Sequence[object]) -> Any:
    positions = {name: index for index, name in enumerate(names)}
    return asyncpg.protocol.protocol._create_record(positions, tuple(values))


def register_types(asyncpg: ModuleType) -> None:
    uuid = asyncpg.pgproto.pgproto.UUID
    leaves.register("asyncpg_uuid", class_name(uuid), str, uuid)
    leaves.register(
        "asyncpg_record",
        class_name(asyncpg.Record),
        lambda record: dict(record.items()),
        lambda fields: make_record(asyncpg, list(fields), list(fields.values())),
    )
    leaves.register(
        "asyncpg_range",
        class_name(asyncpg.Range),
        lambda span: {
            name: getattr(span, "_" + name) for name in ("lower", "upper", "lower_inc", "upper_inc", "empty")
        },
        lambda fields: asyncpg.Range(**fields),
    )
    leaves.register("ip_interface", "ipaddress:IPv4Interface ipaddress:IPv6Interface", str, ipaddress.ip_interface)
