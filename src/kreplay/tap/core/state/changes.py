"""The body of a snapshot: how the state differs from the baseline.

    {"nodes": {number: {"class", "new"?, "attributes"?, "fresh"?, "unset"?, "keys"?, "values"?, "removed"?, "order"?}},
     "places": {number: [parent, label, nth]}}

`places` gives the path to each node that replay must find in the build. `fresh` names the attributes that
the baseline lacked. A mapping lists only its changed entries, and its `order` only where those do not imply it.
`bulk.py` describes the nodes of arrays and frames.
"""

from __future__ import annotations

from marshal import dumps
from typing import Any

from .. import limits, records, wire
from ..masking import Masker
from ..values.encoding import OTHER, PLAIN, Encoder
from . import bulk
from .scopes import HookScope
from .walk import ALWAYS_CHANGING, FOREIGN, ROOT, SCOPE, Baseline, Node, Walk

_ABSENT = ...
_BLOCK = 256


def _same(one: Any, other: Any) -> bool:
    """Unlike ==, this tells 0, 0.0 and False apart, and takes NaN to equal itself."""
    if type(one) is not type(other):
        return False
    return bool(one == other) if type(one) in (str, int) else dumps(one, 2) == dumps(other, 2)


def _hashable(key: Any) -> Any:
    return key if type(key) in PLAIN else dumps(key, 2)


def _aligned(keys: list[Any], earlier_keys: list[Any], earlier_values: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """A mapping's removed and reordered keys, and the earlier value of each key that it has now."""
    earlier = dict(zip(map(_hashable, earlier_keys), earlier_values, strict=True))
    present = dict.fromkeys(map(_hashable, keys))
    entries: dict[str, Any] = {}
    if removed := [key for key in earlier_keys if _hashable(key) not in present]:
        entries["removed"] = removed
    if [key for key in earlier | present if key in present] != list(present):
        entries["order"] = keys
    return entries, [earlier.get(key, _ABSENT) for key in present]


def _differing(values: list[Any], earlier: list[Any]) -> list[int]:
    """The indexes of values that are new or changed. Whole blocks are compared first, which is quicker."""
    found = []
    for start in range(0, len(earlier), _BLOCK):
        end = min(start + _BLOCK, len(earlier))
        if not _same(values[start:end], earlier[start:end]):
            found += [at for at in range(start, end) if not _same(values[at], earlier[at])]
    return [*found, *range(len(earlier), len(values))]


class Changes:
    def __init__(self, walk: Walk, baseline: Baseline, masker: Masker) -> None:
        self._walk, self._earlier, self._masker = walk, baseline[0], masker
        self._nodes: dict[int, dict[str, Any]] = {}
        self._places: dict[int, Any] = {}
        self.omissions: list[wire.Record] = []
        for number, node in walk.nodes.items():
            before = self._earlier.get(number)
            if node[0].startswith(FOREIGN):
                if before is None or before[1] != node[1] or node[1]["state"] == ALWAYS_CHANGING:
                    self._omit(number, "", f"its type, {node[0].removeprefix(FOREIGN)}, cannot be stored")
            elif before is None or before != node or not _same(before, node) or type(walk.objects[number]) is HookScope:
                self._add(number, node, before)

    def as_json(self) -> str:
        import json

        whole = json.dumps({"nodes": self._nodes, "places": self._places}, separators=(",", ":"))
        masked = self._masker.known(whole)
        if masked != whole:
            self.omissions.append(records.omission("state", "a string in the state", "it holds a masked secret"))
        return masked

    def _omit(self, number: int, label: str, reason: str) -> None:
        if len(self.omissions) < limits.SNAPSHOT_OMISSIONS:
            self.omissions.append(records.omission("state", self._walk.describe(number, label), reason))

    def _add(self, number: int, node: Node, before: Node | None) -> None:
        name, attributes, keys, values = node
        change: dict[str, Any] = {"class": name}
        if before is None and name != SCOPE:
            change["new"] = True
        else:
            self._locate(number)
        earlier = before[1] if before else {}
        changed = {key: value for key, value in attributes.items() if not _same(value, earlier.get(key, _ABSENT))}
        if before is None and name == SCOPE and not isinstance(self._walk.objects[number], HookScope):
            changed = {key: value for key, value in changed.items() if not self._is_definition(key, value)}
        parts = {
            "attributes": {
                key: value for key, value in changed.items() if self._may_store(number, f".{key}", key, value)
            },
            "fresh": [key for key in changed if key not in earlier] if "new" not in change else [],
            "unset": [key for key in earlier if key not in attributes],
        }
        change.update({part: content for part, content in parts.items() if content})
        if name.startswith(bulk.PREFIX):
            change.update(
                bulk.data_of(name, self._walk.objects[number], before and before[3], Encoder(self._walk.code))
            )
            self._follow(number, "[…]", change.get("values"))
        elif keys is not None and values is not None:
            change.update(self._entries(number, keys, values, before))
        elif values is not None and not (before and _same(values, before[3])):
            change["values"] = values
            self._follow(number, "[…]", values)
        self._nodes[number] = change

    def _is_definition(self, name: str, value: Any) -> bool:
        """Whether importing the module defines this variable anyway. For modules imported after the first poll."""
        if type(value) is dict and "$ref" in value:
            return self._walk.nodes[value["$ref"]][0] == "function"
        return name.isupper() or (type(value) is dict and not {"$function", "$class", OTHER}.isdisjoint(value))

    def _entries(self, number: int, keys: list[Any], values: list[Any], before: Node | None) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        if before is not None and before[2]:
            earlier_keys, earlier_values = before[2], before[3] or []
            if keys[: len(earlier_keys)] != earlier_keys:  # usually keys were only added, which is cheaper
                entries, earlier_values = _aligned(keys, earlier_keys, earlier_values)
            differing = _differing(values, earlier_values)
            keys, values = [keys[at] for at in differing], [values[at] for at in differing]
        if len(keys) <= 32:  # a small mapping may hold settings; a large one's keys are data, whatever they spell
            kept = [at for at, key in enumerate(keys) if self._may_store(number, f"[{key!r}]", key, values[at], True)]
            keys, values = [keys[at] for at in kept], [values[at] for at in kept]
        self._follow(number, "[…]", [keys, values, *entries.values()])
        return {**entries, "keys": keys, "values": values}

    def _may_store(self, number: int, label: str, name: Any, value: Any, entry: bool = False) -> bool:
        is_text = type(value) is str or (type(value) is dict and ("$bytes" in value or "$base64" in value))
        is_secret = self._masker.is_secret_header if entry else self._masker.is_secret
        if value and is_text and type(name) is str and is_secret(name):
            self._omit(number, label, "it looks like a secret")
            return False
        if not entry:
            self._follow(number, label, value)
        return True

    def _follow(self, number: int, label: str, value: Any) -> None:
        """Store the places of the baseline's objects that a value refers to, and report what could not be stored."""
        if type(value) is list:
            for item in value:
                if type(item) not in PLAIN:
                    self._follow(number, label, item)
        elif type(value) is dict:
            if "$ref" in value:
                if value["$ref"] in self._earlier:
                    self._locate(value["$ref"])
            elif OTHER in value:
                self._omit(number, label, f"{value[OTHER]} cannot be stored")
            else:
                self._follow(number, label, list(value.values()))

    def _locate(self, number: int) -> None:
        while number != ROOT and number not in self._places:
            self._places[number] = self._walk.places[number]
            number = self._walk.places[number][0]
