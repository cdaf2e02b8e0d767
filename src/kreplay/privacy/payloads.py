"""Takes a visitor through a payload. What it does not change keeps its bytes, since replay compares bytes."""

import base64
import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

from kreplay.formats.avro_unions import BRANCH_FIELD
from kreplay.formats.base import Decoded, Framing, Headers, as_bytes, as_text
from kreplay.formats.binary_json import CBOR, MESSAGE_PACK, WRAPPER_KEY
from kreplay.formats.compression import Compressed, NotDecompressed, decompressed
from kreplay.formats.json_text import is_json
from kreplay.formats.known import Formats
from kreplay.formats.protobuf import DESCRIBED, NUMBERED, NUMBERED_FIELD
from kreplay.formats.text import COLUMNS, OPAQUE, has_control_bytes
from kreplay.model import limits
from kreplay.model.payloads import Path
from kreplay.privacy.locations import NAME, Cover, Location, Visitor, most_covered
from kreplay.privacy.rules import ANY_ITEM, RedactionRules
from kreplay.tap.core.masking import MASK

_JSON_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|(-?\d[\d.eE+-]*)|[\[\]{}]')
_FIELD_NAME = re.compile(r"[A-Za-z_$@#][A-Za-z0-9_.-]*")
_FORM = re.compile(r"[\w.%\[\]-]+=[^&=\s]*(?:&[\w.%\[\]-]+=[^&=\s]*)*")
_PARAMETER = re.compile(r"([^&=]+)=([^&]*)")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){3,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_SHORT_KEY_BYTES = 200


class Payloads:
    def __init__(self, rules: RedactionRules, formats: Formats, visitor: Visitor) -> None:
        self._rules, self._formats, self.visitor = rules, formats, visitor
        self.inside = lru_cache(maxsize=65_536)(self._inside)
        self._short_key = lru_cache(maxsize=4_096)(self._key)
        self._json_name = lru_cache(maxsize=4_096)(self._visit_json_name)
        self.used: set[str] = set()  # the field rules that matched something
        self.header_names: set[str] = set()
        self.unread: set[str] = set()  # the scopes in which a payload had to be replaced whole

    def _inside(self, location: Location, name: str) -> Location:
        """The location of a field inside this one."""
        inner = location._replace(path=(*location.path, name)[-limits.NESTING :])
        rules = self._rules.rules_covering(location.scope, inner.path)
        self.used.update(rules)
        return inner.covered() if rules else inner

    def header(self, name: str, location: Location) -> Location:
        self.header_names.add(name)
        return location.covered() if self._rules.covers_header(name) else self.inside(location, name)

    def key(self, key: bytes | None, location: Location) -> bytes | None:
        """A message's key. Keys repeat, and a plain one is tried against every format, so short ones are remembered."""
        return (self._short_key if key and len(key) <= _SHORT_KEY_BYTES else self._key)(key, location)

    def _key(self, key: bytes | None, location: Location) -> bytes | None:
        return self.payload(key, location, {}, strict=False)

    def payload(self, payload: bytes | None, location: Location, headers: Headers, strict: bool = True) -> bytes | None:
        """With `strict`, a payload is replaced whole if a field rule applies here but its fields have no names."""
        if not payload or payload == MASK.encode():
            return payload
        compressed = self._decompressed(payload, headers)
        if compressed is None:
            return self._uncompressed(payload, location, headers, strict)
        return compressed.with_content(self._uncompressed(compressed.content, location, headers, strict))

    def _decompressed(self, payload: bytes, headers: Headers) -> Compressed | None:
        """None also for what is damaged, too large, or read as it is by a plug-in."""
        try:
            compressed = decompressed(payload)
        except NotDecompressed:
            return None
        return None if compressed is None or self._formats.has_a_plug_in_for(payload, headers) else compressed

    def _uncompressed(self, payload: bytes, location: Location, headers: Headers, strict: bool) -> bytes:
        framing = Framing.of(payload, headers)
        prefix, body = (framing.prefix, framing.body) if framing else (b"", payload)
        text = as_text(body)
        if is_json(text) and not has_control_bytes(body):
            return prefix + as_bytes(self._json(text, location))
        if not framing and "&" in text and _FORM.fullmatch(text):
            return as_bytes(self.form(text, location))
        strict = strict and location.cover is Cover.NONE and self._rules.has_field_rule_for(location.scope)
        by_number = self._rules.has_numbered_rule_for(location.scope)
        decoded = self._formats.decode_uncompressed(payload, headers, protobuf_names=not by_number)
        has_numbers = decoded.format == NUMBERED or (decoded.format == COLUMNS and "column 1" in decoded.data)
        is_readable = by_number if has_numbers else _has_names(decoded)
        if strict and not is_readable:
            location = self._unreadable(location)
        if is_readable or decoded.format not in (OPAQUE, COLUMNS):
            try:
                changed = self._tree(decoded.data, location, (), decoded, strict)
                return payload if repr(changed) == repr(decoded.data) else decoded.encode(changed)
            except Exception:  # the format cannot hold a pseudonym
                location = self._unreadable(location)
        return prefix + self.blob(body, location) if has_control_bytes(payload) else self.blob(payload, location)

    def _unreadable(self, location: Location) -> Location:
        self.unread.add(location.scope)
        return location.covered(Cover.UNREADABLE)

    def blob(self, data: bytes, location: Location) -> bytes:
        """Bytes in no known format, which may be text."""
        if has_control_bytes(data):
            return self.visitor.leaf(data, location)
        return as_bytes(self.text(as_text(data), location))

    def text(self, text: str, location: Location) -> str:
        """A string, which may itself hold JSON, or text in base64."""
        if text == MASK:
            return text
        if text[:1] in ("{", "[") and len(location.path) < limits.NESTING and is_json(text):
            return self._json(text, location)
        if len(text) >= 12 and _BASE64.fullmatch(text):
            inner = as_text(base64.b64decode(text))
            if inner.isprintable() and (changed := self.text(inner, location)) != inner:
                return base64.b64encode(as_bytes(changed)).decode()
        return self.visitor.leaf(text, location)

    def name(self, name: str, location: Location) -> str:
        """A key of an object. If it looks like a field's name, it stays unless it equals a covered value."""
        return self.visitor.leaf(name, NAME if _FIELD_NAME.fullmatch(name) else location)

    def form(self, text: str, location: Location) -> str:
        """A query string, or a form in the same encoding."""

        def parameter(match: re.Match[str]) -> str:
            name = unquote_plus(match[1]).replace("[", ".").replace("]", "")
            return f"{match[1]}={self.text(match[2], self.inside(location, name))}"

        return "&".join(
            parameter(match) if (match := _PARAMETER.fullmatch(part)) else self.text(part, location)
            for part in text.split("&")
        )

    def _json(self, text: str, location: Location) -> str:
        """Replaces token by token, which keeps spaces and escapes as they are, and works at any depth."""
        parents, here = [location], location

        def token(match: re.Match[str]) -> str:
            nonlocal here
            written, colon, numeral = match.groups()
            if colon:
                here, written = self._json_name(written, parents[-1])
                return written + colon
            if numeral:
                return self.visitor.numeral(numeral, here)
            if written:
                old = _unquoted(written)
                return written if (new := self.text(old, here)) == old else _spelled_like(written, new)
            if match[0] in "[{":
                parents.append(here := self.inside(here, ANY_ITEM) if match[0] == "[" else here)
            else:
                parents.pop()
                here = parents[-1]
            return match[0]

        return _JSON_TOKEN.sub(token, text)

    def _visit_json_name(self, written: str, parent: Location) -> tuple[Location, str]:
        """The location of the name's value, and the name as it is now written."""
        old = _unquoted(written)
        new = self.name(old, parent)
        return self.inside(parent, old), written if new == old else _spelled_like(written, new)

    def _tree(self, data: Any, location: Location, path: Path, decoded: Decoded, strict: bool) -> Any:
        """Decoded data of any format but JSON."""
        if isinstance(data, dict):
            return dict(self._entry(data, key, location, path, decoded, strict) for key in data)
        if isinstance(data, list):
            inner = self.inside(location, ANY_ITEM)
            return [self._tree(item, inner, (*path, 0), decoded, strict) for item in data]
        if isinstance(data, str):
            symbols = [symbol for symbol in decoded.choices(path) if symbol is not None]
            if data in symbols:
                return data if path[-1:] == (BRANCH_FIELD,) else self.visitor.symbol(data, symbols, location)
            return self.text(data, location) if data.isprintable() else as_text(self.blob(as_bytes(data), location))
        if isinstance(data, bytes):
            return self.blob(data, location)
        return data if data is None or isinstance(data, bool) else self.visitor.leaf(data, location)

    def _entry(
        self, data: dict[str, Any], key: str, location: Location, path: Path, decoded: Decoded, strict: bool
    ) -> tuple[str, Any]:
        """One key of an object, and its value."""
        name, inner = key, self.inside(location, key)
        if WRAPPER_KEY.fullmatch(key):  # a tag of CBOR or MessagePack, which is no part of a field's path
            inner = location
        elif decoded.format == DESCRIBED:
            if strict and NUMBERED_FIELD.fullmatch(key):  # the schema does not declare it
                inner = self._unreadable(inner)
            elif key == "value" and isinstance(data.get("key"), str):  # an entry of a map
                inner = most_covered([inner, self.inside(location, data["key"])])
        elif decoded.format not in (NUMBERED, COLUMNS) and key != BRANCH_FIELD:
            name = self.name(key, location)
        return name, self._tree(data[key], inner, (*path, key), decoded, strict)


def _has_names(decoded: Decoded) -> bool:
    """MessagePack and CBOR may have their fields by position, or under numbers, where a rule could not find them."""
    if decoded.format not in (MESSAGE_PACK, CBOR):
        return decoded.format != OPAQUE
    data = decoded.data
    while isinstance(data, dict) and len(data) == 1 and WRAPPER_KEY.fullmatch(tag := next(iter(data))):
        data = data[tag]
    records = data if isinstance(data, list) else [data]
    return all(isinstance(record, dict) and not any(key.isdecimal() for key in record) for record in records)


def _unquoted(written: str) -> str:
    return json.loads(written, strict=False) if "\\" in written else written[1:-1]


def _spelled_like(written: str, text: str) -> str:
    """The text as a JSON string, with the kinds of escapes that `written` uses."""
    spelled = json.dumps(text, ensure_ascii=written.isascii())
    spelled = spelled if "\\ud" not in written.lower() or written.isascii() else json.dumps(text)
    return spelled.replace("/", "\\/") if "\\/" in written and "\\\\/" not in written else spelled
