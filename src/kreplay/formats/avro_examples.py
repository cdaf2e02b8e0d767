"""Values made from an Avro schema, for the optional fields and union branches that a recording never uses."""

from collections.abc import Iterator
from typing import Any

from kreplay.formats.avro_unions import BRANCH_FIELD, Unions
from kreplay.model.payloads import Path

LOGICAL_TYPE = "originalLogicalType"  # the key that "logicalType" is renamed to, so that fastavro converts nothing
_SECONDS = 1_710_506_096  # 2024-03-15 12:34:56 UTC
_UUID = "3f2b8c1e-7a4d-4e9b-8c55-0d1e2f3a4b5c"
_BY_LOGICAL_TYPE = {
    "date": _SECONDS // 86_400,
    "time-millis": _SECONDS % 86_400 * 10**3,
    "time-micros": _SECONDS % 86_400 * 10**6,
    **{
        f"{local}timestamp-{unit}": _SECONDS * 10**digits
        for local in ("", "local-")
        for unit, digits in (("millis", 3), ("micros", 6), ("nanos", 9))
    },
}
_BY_TYPE = {"boolean": True, "int": 7, "long": 7, "float": 2.5, "double": 2.5, "string": "example", "bytes": b"\1\xff"}
_FILLED_LEVELS = 3  # below this, optional fields are null and lists empty, which ends a recursive schema
_MOST_VALUES = 2_000


class Examples:
    def __init__(self, unions: Unions, root: Any) -> None:
        self._unions, self._root = unions, root
        self._values_left = 0

    def at(self, data: Any, path: Path) -> list[Any]:
        """For each type that the field allows, apart from null: a value with all that is optional, and one without."""
        schema = self._root
        for part in path:
            schema = dict(self._children(schema, data)).get(part)
            if schema is None:
                return []
            data = data[part]
        examples = {}
        for branch in self._branches(schema):
            for levels in (_FILLED_LEVELS, 0) if branch["type"] != "null" else ():
                self._values_left = _MOST_VALUES
                try:
                    example = self._of_branch(schema, branch, levels)
                except (OverflowError, RecursionError):
                    continue
                examples[repr(example)] = example
        return list(examples.values())

    def open_paths(self, data: Any) -> Iterator[Path]:
        """The paths of nulls, of empty arrays and maps, and of unions with several types. The shallowest come first."""
        level: list[tuple[Path, Any, Any]] = [((), self._root, data)]
        while level:
            for path, schema, value in level:
                if value in (None, [], {}) or sum(branch["type"] != "null" for branch in self._branches(schema)) > 1:
                    yield path
            level = [
                ((*path, part), child, value[part])
                for path, schema, value in level
                for part, child in self._children(schema, value)
            ]

    def _branches(self, schema: Any) -> list[dict[str, Any]]:
        resolved = self._unions.resolved(schema)
        return list(map(self._unions.resolved, resolved)) if isinstance(resolved, list) else [resolved]

    def _children(self, schema: Any, value: Any) -> list[tuple[str | int, Any]]:
        """The key or index of each value inside this one, with its schema."""
        branches = self._branches(schema)
        if isinstance(value, list):
            items = next(branch["items"] for branch in branches if "items" in branch)
            return [(index, items) for index in range(len(value))]
        if not isinstance(value, dict):
            return []
        maps = [branch for branch in branches if "values" in branch]
        if maps and BRANCH_FIELD not in value:
            return [(key, maps[0]["values"]) for key in value]
        records = (branch for branch in branches if "fields" in branch)
        record = next(record for record in records if value.get(BRANCH_FIELD, record["name"]) == record["name"])
        return [(field["name"], field["type"]) for field in record["fields"]]

    def _of(self, schema: Any, levels: int) -> Any:
        """With levels left, the first branch that is not null; else null, or what is least likely to recurse."""
        branches = self._branches(schema)
        if levels > 0:
            branch = min(branches, key=lambda branch: branch["type"] == "null")
        else:
            branch = min(branches, key=lambda branch: (branch["type"] != "null", "fields" in branch))
        return self._of_branch(schema, branch, levels)

    def _of_branch(self, schema: Any, branch: dict[str, Any], levels: int) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise OverflowError("the example is too large")
        if "fields" in branch:
            record = {field["name"]: self._of(field["type"], levels - 1) for field in branch["fields"]}
            is_named = self._unions.needs_a_name(self._branches(schema), branch)
            return {BRANCH_FIELD: branch["name"], **record} if is_named else record
        if branch["type"] == "array":
            return [self._of(branch["items"], levels - 1)] if levels > 0 else []
        if branch["type"] == "map":
            return {"example": self._of(branch["values"], levels - 1)} if levels > 0 else {}
        return _simple_value(branch)


def _simple_value(schema: dict[str, Any]) -> Any:
    """As it is on the wire: a date is a count of days, and a decimal is its digits as a big-endian integer."""
    kind, logical = schema["type"], schema.get(LOGICAL_TYPE)
    if kind == "enum":
        return schema["symbols"][0]
    if kind in ("int", "long") and logical in _BY_LOGICAL_TYPE:
        return _BY_LOGICAL_TYPE[logical]
    if logical == "uuid":
        return _UUID if kind == "string" else bytes.fromhex(_UUID.replace("-", ""))
    if kind == "fixed" and schema["size"] > _MOST_VALUES:
        raise OverflowError("the example is too large")
    if logical == "decimal":
        precision = schema.get("precision")
        digits = "1234"[:precision] if isinstance(precision, int) and precision > 0 else "1"
        return int(digits).to_bytes(schema.get("size", 2), "big")
    return b"\1" * schema["size"] if kind == "fixed" else _BY_TYPE.get(kind)
