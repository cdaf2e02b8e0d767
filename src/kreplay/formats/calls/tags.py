"""Converts between stored Python values and plain JSON, whose fields can be shown and varied.

The tap stores a value that JSON lacks under a tag, such as `{"$decimal": "1.50"}`.
"""

from typing import Any

from kreplay.tap.core.recorded import as_text

_NUMBERS = ("$decimal", "$decimal128")


def tag_of(data: Any) -> str:
    """An empty text for plain JSON."""
    tag = next(iter(data), "") if isinstance(data, dict) and len(data) == 1 else ""
    return tag if tag.startswith("$") else ""


def untagged(data: Any) -> Any:
    """An object becomes its fields, a number stays one, and most other values become their text."""
    if isinstance(data, list):
        return [untagged(item) for item in data]
    if not isinstance(data, dict):
        return data
    match tag := tag_of(data), data.get(tag):
        case "", _:
            return {name: untagged(value) for name, value in data.items()}
        case "$object", [_, dict(attributes), None, None]:
            return untagged(attributes)
        case "$object", [_, _, list(keys), list(values)]:
            return {str(untagged(key)): untagged(value) for key, value in zip(keys, values, strict=False)}
        case "$object", [_, _, None, list(items)]:
            return untagged(items)
        case "$datetime" | "$time", [time, *_]:
            return time
        case "$decimal", str(numeral) if numeral.lstrip("-").replace(".", "", 1).isdecimal():
            return float(numeral) if "." in numeral else int(numeral)
    return untagged(data[tag])


def retagged(new: Any, old: Any) -> Any:
    """The stored form of `new`, which is `untagged(old)` after a change. Raises ValueError if it has none."""
    if as_text(new) == as_text(untagged(old)):
        return old
    match tag := tag_of(old), new:
        case _, None:
            return None
        case "", dict():
            if any(name.startswith("$") for name in new):
                raise ValueError
            return {
                name: retagged(item, old.get(name) if isinstance(old, dict) else None) for name, item in new.items()
            }
        case "", list():
            before = old if isinstance(old, list) else []
            return [retagged(item, before[index] if index < len(before) else None) for index, item in enumerate(new)]
        case "", _:
            return new
        case "$object", dict() if old[tag][2:] == [None, None] and new.keys() == old[tag][1].keys():
            return {tag: [old[tag][0], retagged(new, old[tag][1]), None, None]}
        case "$bytes", str():
            return {tag: new}
    if tag == "$int64" and type(new) is int and abs(new) < 2**63:
        return {tag: new}
    if tag in _NUMBERS and type(new) in (int, float):
        decimal = {"$decimal": repr(new)}
        return decimal if tag == "$decimal" else {tag: decimal}
    raise ValueError
