"""Keeps each union of an Avro value in its branch, from reading to writing.

fastavro reads a union as a bare value, and writes a value to the first branch that fits. So `Unsubscribed{email}` would
come back as `Subscribed{email}`. Here each branch is wrapped in a record with one field, named for the branch's index.
That changes nothing on the wire, and makes the branch visible: such a value is called "tagged" below.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

# In a record, the name of its type, where a union has several records. fastavro uses the same key.
BRANCH_FIELD = "-type"
_RECORDS = ("record", "error")
_INTEGER_BITS = {"int": 32, "long": 64}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "float": (float, int),
    "double": (float, int),
    "string": (str,),
    "bytes": (bytes,),
}
_ABSENT: Any = object()


def _has_a_choice(union: list[Any]) -> bool:
    """Whether the value alone may not tell the branch. With one type and null, it does."""
    return sum(branch != "null" for branch in union) > 1


def with_tags(schema: Any, numbers: Iterator[int]) -> Any:
    """The schema of tagged values, from a schema as JSON has it. `numbers` makes the wrappers' names unique."""
    if isinstance(schema, list):
        branches = [with_tags(branch, numbers) for branch in schema]
        if not _has_a_choice(schema):
            return branches
        return [
            {"type": "record", "name": f"_Branch{next(numbers)}", "fields": [{"name": f"_{index}", "type": branch}]}
            for index, branch in enumerate(branches)
        ]
    if not isinstance(schema, dict):
        return schema
    tagged = {key: value for key, value in schema.items() if key != "default"}
    tagged |= {key: with_tags(schema[key], numbers) for key in ("type", "items", "values") if key in schema}
    if schema.get("type") in _RECORDS:
        tagged["fields"] = [with_tags(field, numbers) for field in schema.get("fields", ())]
    return tagged


class Unions:
    """Converts between tagged values and plain data. Schemas here are those that fastavro parsed, without tags."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named = named

    def resolved(self, schema: Any) -> Any:
        """A union as a list, and any other schema as a dict whose "type" is one of Avro's own."""
        if isinstance(schema, str):
            return self._named.get(schema, {"type": schema})
        if isinstance(schema, dict) and (not isinstance(schema["type"], str) or schema["type"] in self._named):
            return self.resolved(schema["type"])
        return schema

    def needs_a_name(self, union: list[Any], branch: dict[str, Any]) -> bool:
        """Whether the branch is a record that its fields may not tell from another branch."""
        objects = [other for other in map(self.resolved, union) if other["type"] in (*_RECORDS, "map")]
        return branch["type"] in _RECORDS and len(objects) > 1

    def plain(self, schema: Any, tagged: Any, name_branches: bool) -> Any:
        schema = self.resolved(schema)
        if isinstance(schema, list):
            index, inner = self._branch_of(schema, tagged)
            data = self.plain(schema[index], inner, name_branches)
            if name_branches and self.needs_a_name(schema, branch := self.resolved(schema[index])):
                return {BRANCH_FIELD: branch["name"], **data}
            return data
        if schema["type"] in _RECORDS:
            fields = schema["fields"]
            return {field["name"]: self.plain(field["type"], tagged[field["name"]], name_branches) for field in fields}
        if schema["type"] == "array":
            return [self.plain(schema["items"], item, name_branches) for item in tagged]
        if schema["type"] == "map":
            return {key: self.plain(schema["values"], item, name_branches) for key, item in tagged.items()}
        return tagged

    def _branch_of(self, union: list[Any], tagged: Any) -> tuple[int, Any]:
        if _has_a_choice(union):
            [(field, inner)] = tagged.items()
            return int(field[1:]), inner
        return next(index for index, branch in enumerate(union) if (branch == "null") == (tagged is None)), tagged

    def tagged(self, schema: Any, data: Any, before: Any = _ABSENT) -> Any:
        """`before` is the tagged value that stood in this place. Raises ValueError if the data does not fit."""
        schema = self.resolved(schema)
        if isinstance(schema, list):
            return self._in_a_branch(schema, data, before)
        kind = schema["type"]
        if kind in _RECORDS and isinstance(data, dict) and data.get(BRANCH_FIELD, schema["name"]) == schema["name"]:
            return {
                field["name"]: self.tagged(
                    field["type"],
                    data.get(field["name"], field.get("default")),
                    _ABSENT if before is _ABSENT else before[field["name"]],
                )
                for field in schema["fields"]
            }
        if kind == "array" and isinstance(data, list):
            earlier = self._counterparts(schema["items"], data, [] if before is _ABSENT else before)
            return [self.tagged(schema["items"], item, old) for item, old in zip(data, earlier, strict=False)]
        if kind == "map" and isinstance(data, dict) and BRANCH_FIELD not in data:
            earlier = self._counterparts(schema["values"], data.values(), [] if before is _ABSENT else before.values())
            entries = zip(data.items(), earlier, strict=False)
            return {key: self.tagged(schema["values"], item, old) for (key, item), old in entries}
        if not _is_of_type(data, schema):
            raise ValueError(f"a {type(data).__name__} is no Avro {kind}")
        return data

    def _counterparts(self, schema: Any, items: Collection[Any], before: Collection[Any]) -> Iterator[Any]:
        """For each item of an array or map, the earlier one that it came from."""
        if len(items) == len(before):
            return iter(before)
        # Items were added or removed, so their places say nothing. Those that are unchanged are found by value.
        by_value = {repr(self.plain(schema, old, False)): old for old in before}
        return (by_value.get(repr(item), _ABSENT) for item in items)

    def _in_a_branch(self, union: list[Any], data: Any, before: Any) -> Any:
        earlier, inner = (None, _ABSENT) if before is _ABSENT else self._branch_of(union, before)

        def rank(index: int) -> tuple[bool, bool, bool]:
            """A record that has a field for every key comes first; then the earlier branch; then a double."""
            branch = self.resolved(union[index])
            names = {BRANCH_FIELD, *(field["name"] for field in branch.get("fields", ()))}
            loses_fields = "fields" in branch and isinstance(data, dict) and not data.keys() <= names
            return loses_fields, index != earlier, branch["type"] == "float"

        for index in sorted(range(len(union)), key=rank):
            try:
                value = self.tagged(union[index], data, inner if index == earlier else _ABSENT)
            except ValueError:
                continue
            return {f"_{index}": value} if _has_a_choice(union) else value
        raise ValueError(f"no branch of the union holds a {type(data).__name__}")


def _is_of_type(value: Any, schema: dict[str, Any]) -> bool:
    kind = schema["type"]
    if kind in _INTEGER_BITS:
        return type(value) is int and -(bound := 2 ** (_INTEGER_BITS[kind] - 1)) <= value < bound
    if kind == "enum":
        return value in schema["symbols"]
    if kind == "fixed":
        return isinstance(value, bytes) and len(value) == schema["size"]
    return type(value) in _PYTHON_TYPES.get(kind, ())
