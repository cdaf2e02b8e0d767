"""Takes a visitor through Python values as `kreplay.tap.core.values` stores them, and through a snapshot of them."""

import base64
import json
import re
from collections import deque
from typing import Any

from kreplay.formats.base import as_bytes, as_text
from kreplay.privacy import stores
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.rules import ANY_ITEM
from kreplay.privacy.spots import STATE, STRUCTURE, Spot
from kreplay.tap.core.recorded import as_text as as_json

# Tags of what comes from the code and not from the data.
_CODE = {"$class", "$function", "$enum", "$other", "$logger", "$zoneinfo", "$timezone", "$pattern", "$count", "$range"}
_NUMERALS = {"$decimal", "$fraction", "$complex"}
_RECORD_KEY = re.compile(r"[A-Za-z_][A-Za-z_-]*\d?")
_RECORD_KEYS = 32


class Values:
    def __init__(self, payloads: Payloads) -> None:
        self._payloads, self._inside = payloads, payloads.inside
        self._referred: deque[tuple[str, Spot]] = deque()

    def value(self, data: Any, spot: Spot) -> Any:
        if isinstance(data, str):
            return self._payloads.text(data, spot)
        if isinstance(data, list):
            return [self.value(item, self._inside(spot, ANY_ITEM)) for item in data]
        if not isinstance(data, dict):
            return data if data is None or isinstance(data, bool) else self._payloads.visitor.leaf(data, spot)
        tag = next(iter(data), "")
        if tag.startswith("$") and len(data) == 1:
            return {tag: self._tagged(tag, data[tag], spot)}
        return dict(zip(*self._entries(list(data), list(data.values()), spot), strict=True))

    def _tagged(self, tag: str, parts: Any, spot: Spot) -> Any:
        if tag == "$ref":
            self._referred.append((str(parts), spot))
        if tag == "$ref" or tag in _CODE:
            return parts
        if tag in _NUMERALS:
            return self._payloads.visitor.numeral(parts, spot) if re.search(r"\d", parts) else parts
        if tag in ("$bytes", "$base64") and spot.scope == STATE:
            data = as_bytes(parts) if tag == "$bytes" else base64.b64decode(parts)
            if (packed := stores.entries(self._payloads, data, spot)) is not None:
                return packed.decode(errors="replace") if tag == "$bytes" else base64.b64encode(packed).decode()
        match tag, parts:
            case "$base64", str():
                changed = self._payloads.payload(base64.b64decode(parts), spot, {}, strict=spot.scope != STATE)
                return base64.b64encode(changed or b"").decode()
            case "$bytes", str():
                return as_text(self._payloads.blob(as_bytes(parts), spot)).encode(errors="replace").decode()
            case "$object", [name, attributes, keys, values]:
                contents = (None, self.value(values, spot)) if keys is None else self._entries(keys, values, spot)
                return [name, self._attributes(attributes, spot), *contents]
            case "$error", [name, arguments, attributes]:
                said = spot._replace(made=True)
                return [name, self.value(arguments, said), self._attributes(attributes, said)]
            case "$derived", [name, plain]:
                return [name, self.value(plain, spot)]
            case "$method", [owner, name]:
                return [self.value(owner, spot), name]
            case "$datetime", [moment, *rest]:
                return [self.value(moment, spot), *rest]
            case "$time" | "$timedelta" | "$struct_time", _:
                return parts
            case "$tuple", list():
                return [self.value(item, self._inside(spot, f"#{index}")) for index, item in enumerate(parts)]
        return self.value(parts, spot)

    def _attributes(self, attributes: dict[str, Any], spot: Spot) -> dict[str, Any]:
        return {
            name: value if name == "__code__" else self.value(value, self._inside(spot, name))
            for name, value in attributes.items()
        }

    def _entries(self, keys: list[Any], values: list[Any], spot: Spot) -> tuple[list[Any], list[Any]]:
        """A record's keys are names of fields. A table's are data, and its values are all of a kind."""
        names = [key.get("$bytes") if isinstance(key, dict) else key for key in keys]
        is_record = len(keys) <= _RECORD_KEYS and all(isinstance(it, str) and _RECORD_KEY.fullmatch(it) for it in names)
        spots = []
        for name in names:
            named = self._inside(spot, name) if isinstance(name, str) else spot
            spots.append(named if is_record or named.cover != spot.cover else self._inside(spot, ANY_ITEM))
        changed = [self.value(value, inner) for value, inner in zip(values, spots, strict=True)]
        return self._keys(keys, spot, is_record), changed

    def _keys(self, keys: list[Any], spot: Spot, is_record: bool) -> list[Any]:
        inner = STRUCTURE if is_record else self._inside(spot, "#key")
        return [self.value(key, inner) for key in keys]

    def snapshot(self, state_json: str) -> str:
        """Each node is visited under the first path that leads to it, so that a rule can name a variable."""
        body, root = json.loads(state_json), Spot(STATE, made=True)
        nodes, places = body["nodes"], body["places"]
        self._referred = deque((number, self._spot_of(number, places, root)) for number in places)
        waiting = dict.fromkeys(nodes)
        while waiting:
            number, spot = self._referred.popleft() if self._referred else (next(iter(waiting)), root)
            if number in waiting:
                del waiting[number]
                self._node(nodes[number], spot)
        for place in places.values():
            if place[1].startswith("["):
                place[1] = self._payloads.visitor.leaf(place[1], STRUCTURE)
        return as_json(body)

    def _spot_of(self, number: str, places: dict[str, Any], root: Spot) -> Spot:
        labels: list[str] = []
        while number in places and len(labels) < len(places):
            number, label = str(places[number][0]), places[number][1]
            labels.append(label)
        for label in reversed(labels[:-1]):  # the last is the scope's
            root = self._inside(root, label.strip(".[]'\""))
        return root

    def _node(self, node: dict[str, Any], spot: Spot) -> None:
        if "attributes" in node:
            node["attributes"] = self._attributes(node["attributes"], spot)
        if "keys" in node:
            before = node["keys"]
            node["keys"], node["values"] = self._entries(before, node["values"], spot)
            same = {as_json(old): new for old, new in zip(before, node["keys"], strict=True)}
            for part in node.keys() & {"removed", "order"}:
                node[part] = [same.get(as_json(key)) or self._keys([key], spot, False)[0] for key in node[part]]
        elif "values" in node:
            node["values"] = self.value(node["values"], spot)
