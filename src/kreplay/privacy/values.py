"""Takes a visitor through Python values as `kreplay.tap.core.values` stores them, and through a snapshot of them."""

import base64
import re
from collections import deque
from typing import Any

from kreplay.formats.base import as_bytes
from kreplay.model import text
from kreplay.privacy import stores
from kreplay.privacy.locations import NAME, STATE, Cover, Location
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.rules import ANY_ITEM
from kreplay.privacy.snapshot_text import SnapshotText
from kreplay.tap.core.recorded import as_text as as_json

# The tags of values that come from the code, and so hold no data.
_CODE = {"$class", "$function", "$enum", "$other", "$logger", "$zoneinfo", "$timezone", "$pattern", "$count", "$range"}
_CODE |= {"$layout"}
_NUMERALS = {"$decimal", "$fraction", "$complex"}
_RECORD_KEY = re.compile(r"[A-Za-z_][A-Za-z_-]*\d?")
_RECORD_KEYS = 32


class Values:
    def __init__(self, payloads: Payloads) -> None:
        self._payloads, self._inside = payloads, payloads.inside
        self._referred: deque[tuple[object, Location]] = deque()

    def value(self, data: Any, location: Location) -> Any:
        if isinstance(data, str):
            return self._payloads.text(data, location)
        if isinstance(data, list):
            return [self.value(item, self._inside(location, ANY_ITEM)) for item in data]
        if not isinstance(data, dict):
            return data if data is None or isinstance(data, bool) else self._payloads.visitor.leaf(data, location)
        tag = next(iter(data), "")
        if tag.startswith("$") and len(data) == 1:
            parts = self._tagged(tag, data[tag], location)
            return data if parts is data[tag] else {tag: parts}  # a large table is mostly references
        return dict(zip(*self._entries(list(data), list(data.values()), location), strict=True))

    def _tagged(self, tag: str, parts: Any, location: Location) -> Any:
        if tag == "$ref":
            self._referred.append((parts, location))
        if tag == "$ref" or tag in _CODE:
            return parts
        if tag == "$raw":  # an array of numbers, which a rule covers whole or not at all
            zeros = base64.b64encode(bytes(len(base64.b64decode(parts)))).decode()
            return parts if location.cover is Cover.NONE else zeros
        if tag in _NUMERALS:
            return self._payloads.visitor.numeral(parts, location) if re.search(r"\d", parts) else parts
        if tag in ("$bytes", "$base64") and location.scope == STATE:
            data = as_bytes(parts) if tag == "$bytes" else base64.b64decode(parts)
            if (packed := stores.entries(self._payloads, data, location)) is not None:
                return text.decode(packed) if tag == "$bytes" else base64.b64encode(packed).decode()
        match tag, parts:
            case "$base64", str():
                changed = self._payloads.payload(base64.b64decode(parts), location, {}, strict=location.scope != STATE)
                return base64.b64encode(changed or b"").decode()
            case "$bytes", str():
                return text.decode(self._payloads.blob(as_bytes(parts), location))
            case "$object", [name, attributes, keys, values]:
                contents = (
                    (None, self.value(values, location)) if keys is None else self._entries(keys, values, location)
                )
                return [name, self._attributes(attributes, location), *contents]
            case "$error", [name, arguments, attributes]:
                in_error = location._replace(from_service=True)
                return [name, self.value(arguments, in_error), self._attributes(attributes, in_error)]
            case "$derived", [name, plain]:
                return [name, self.value(plain, location)]
            case "$method", [owner, name]:
                return [self.value(owner, location), name]
            case "$datetime", [time, *rest]:
                return [self.value(time, location), *rest]
            case "$time" | "$timedelta" | "$struct_time", _:
                return parts
            case "$tuple", list():
                return [self.value(item, self._inside(location, f"#{index}")) for index, item in enumerate(parts)]
        return self.value(parts, location)

    def _attributes(self, attributes: dict[str, Any], location: Location) -> dict[str, Any]:
        return {
            name: value if name == "__code__" else self.value(value, self._inside(location, name))
            for name, value in attributes.items()
        }

    def _entries(self, keys: list[Any], values: list[Any], location: Location) -> tuple[list[Any], list[Any]]:
        """A dict is either a record, whose keys are field names, or a lookup table, whose keys are data."""
        names = [key.get("$bytes") if isinstance(key, dict) else key for key in keys]
        is_record = len(keys) <= _RECORD_KEYS and all(
            isinstance(name, str) and _RECORD_KEY.fullmatch(name) for name in names
        )
        locations = []
        for name in names:
            named = self._inside(location, name) if isinstance(name, str) else location
            locations.append(named if is_record or named.cover != location.cover else self._inside(location, ANY_ITEM))
        changed = [self.value(value, inner) for value, inner in zip(values, locations, strict=True)]
        return self._keys(keys, location, is_record), changed

    def _keys(self, keys: list[Any], location: Location, is_record: bool) -> list[Any]:
        inner = NAME if is_record else self._inside(location, "#key")
        return [self.value(key, inner) for key in keys]

    def snapshot(self, state_json: str) -> str:
        """Each node is visited under the first path that leads to it, so that a rule can name a variable."""
        snapshot, root = SnapshotText(state_json), Location(STATE, from_service=True)
        with snapshot.editing(snapshot.places) as places:
            self._referred = deque((number, self._location_of(number, places, root)) for number in places)
            for place in places.values():
                if place[1].startswith("["):
                    place[1] = self._payloads.visitor.leaf(place[1], NAME)
        waiting, in_order = snapshot.nodes, iter(list(snapshot.nodes))
        while waiting:
            number, location = self._referred.popleft() if self._referred else (next(in_order), root)
            if (start := waiting.pop(str(number), None)) is not None:
                with snapshot.editing(start) as node:
                    self._node(node, location)
        return snapshot.edited()

    def _location_of(self, number: str, places: dict[str, Any], root: Location) -> Location:
        labels: list[str] = []
        while number in places and len(labels) < len(places):
            number, label = str(places[number][0]), places[number][1]
            labels.append(label)
        for label in reversed(labels[:-1]):  # the last is the scope's
            root = self._inside(root, label.strip(".[]'\""))
        return root

    def _node(self, node: dict[str, Any], location: Location) -> None:
        if "attributes" in node:
            node["attributes"] = self._attributes(node["attributes"], location)
        if "keys" in node:
            before = node["keys"]
            node["keys"], node["values"] = self._entries(before, node["values"], location)
            for part in node.keys() & {"removed", "order"}:
                same = {as_json(old): new for old, new in zip(before, node["keys"], strict=True)}
                node[part] = [same.get(as_json(key)) or self._keys([key], location, False)[0] for key in node[part]]
        elif "values" in node:
            node["values"] = self.value(node["values"], location)
