"""Avro: with the schema that Confluent's framing names, or with the first known schema that fits exactly."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import fastavro
from fastavro import _read_py

from kreplay.formats.avro_bounds import Bounds
from kreplay.formats.avro_examples import LOGICAL_TYPE, Examples
from kreplay.formats.avro_unions import BRANCH_FIELD, Unions, with_tags
from kreplay.formats.base import Decoded, Framing, Headers
from kreplay.model.payloads import Path

_LIKELY_IDS = 1_000_000


def _without_logical_types(schema: Any) -> Any:
    """Dates and decimals stay the numbers and bytes that they are on the wire, so that they can be varied as those."""
    if isinstance(schema, dict):
        return {
            LOGICAL_TYPE if key == "logicalType" else key: _without_logical_types(value)
            for key, value in schema.items()
        }
    return [_without_logical_types(item) for item in schema] if isinstance(schema, list) else schema


class Schema:
    def __init__(self, text: str, referenced: Iterable[str] = ()) -> None:
        """Raises ValueError."""
        self._named: dict[str, Any] = {}
        tagged_named: dict[str, Any] = {}
        numbers = itertools.count()
        try:
            for one in (*referenced, text):
                schema = _without_logical_types(json.loads(one))
                self._parsed = fastavro.parse_schema(schema, self._named)
                self._tagged = fastavro.parse_schema(with_tags(schema, numbers), tagged_named)
            # The compiled reader has no check on depth: a deep value would overflow the stack.
            self._reader: Any = _read_py if Bounds(self._parsed, self._named).is_recursive else fastavro
        except Exception as error:
            raise ValueError(str(error)) from None
        self._has_tags = next(numbers) > 0
        self._unions = Unions(self._named)

    def decode(self, prefix: bytes, body: bytes, name_branches: bool) -> Decoded:
        """Raises unless the body is exactly one value of this schema."""
        source = io.BytesIO(body)
        tagged = self._reader.schemaless_reader(source, self._tagged, None)
        if source.read(1):
            raise ValueError("bytes are left over")
        data = self._unions.plain(self._parsed, tagged, name_branches) if self._has_tags else tagged

        def encode(changed: Any) -> bytes:
            target = io.BytesIO()
            if self._has_tags:
                fastavro.schemaless_writer(target, self._tagged, self._unions.tagged(self._parsed, changed, tagged))
            else:
                fastavro.validate(changed, self._parsed)
                fastavro.schemaless_writer(target, self._parsed, changed)
            return prefix + target.getvalue()

        if not name_branches:
            return Decoded("Avro", data, encode, self._choices)
        examples = Examples(self._unions, self._parsed)
        return Decoded(
            "Avro", data, encode, self._choices, partial(examples.at, data), partial(examples.open_paths, data)
        )

    def _choices(self, path: Path) -> Sequence[Any]:
        types = list(self._branches(self._parsed))
        for part in path:
            if part == BRANCH_FIELD:
                return [branch["name"] for branch in types if "fields" in branch]
            inner = [field["type"] for branch in types for field in branch.get("fields", ()) if field["name"] == part]
            inner += [branch[key] for branch in types for key in ("items", "values") if key in branch]
            types = list(self._branches(inner))
        symbols = [symbol for branch in types for symbol in branch.get("symbols", ())]
        return [*symbols, None] if any(branch["type"] == "null" for branch in types) else symbols

    def _branches(self, schema: Any) -> Iterator[dict[str, Any]]:
        schema = self._unions.resolved(schema)
        if isinstance(schema, list):
            for branch in schema:
                yield from self._branches(branch)
        else:
            yield schema


class Avro:
    def __init__(
        self, registered: Mapping[int | str, Schema], others: Sequence[Schema], name_branches: bool = True
    ) -> None:
        """With `name_branches`, a record in a union of several records has its type's name in the field `-type`."""
        self._registered, self._others, self._name_branches = registered, others, name_branches

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        framing = Framing.of(payload, headers)
        if framing is not None and framing.schema in self._registered:
            return self._registered[framing.schema].decode(framing.prefix, framing.body, self._name_branches)
        splits = [(b"", payload)]
        if framing is not None:
            # A record with no framing may begin with a zero too, but the next four bytes are then seldom a likely id.
            likely = isinstance(framing.schema, str) or 0 < framing.schema < _LIKELY_IDS
            splits.insert(0 if likely else 1, (framing.prefix, framing.body))
        for prefix, body in splits:
            for schema in self._others:
                try:
                    decoded = schema.decode(prefix, body, self._name_branches)
                    if decoded.encode(decoded.data) == payload:
                        return decoded
                except Exception:  # bytes of another schema can fail in any way
                    continue
        return None
