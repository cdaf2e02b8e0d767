"""Takes a visitor through a payload. What it does not change keeps its bytes, since replay compares bytes."""

import base64
import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

from kreplay.formats.base import Decoded, Framing, Headers, as_bytes, as_text
from kreplay.formats.known import Formats
from kreplay.model import limits
from kreplay.model.payloads import Path
from kreplay.privacy.rules import ANY_ITEM, RedactionRules
from kreplay.privacy.spots import STRUCTURE, Cover, Spot, Visitor
from kreplay.tap.core.masking import MASK

_JSON_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|(-?\d[\d.eE+-]*)|[\[\]{}]')
_FIELD_NAME = re.compile(r"[A-Za-z_$@#][A-Za-z0-9_.-]*")
_FORM = re.compile(r"[\w.%\[\]-]+=[^&=\s]*(?:&[\w.%\[\]-]+=[^&=\s]*)*")
_PARAMETER = re.compile(r"([^&=]+)=([^&]*)")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){3,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _is_json(text: str) -> bool:
    try:
        json.loads(text.removeprefix("\ufeff"), parse_int=str, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


class Payloads:
    def __init__(self, rules: RedactionRules, formats: Formats, visitor: Visitor) -> None:
        self._rules, self._formats, self.visitor = rules, formats, visitor
        self.inside = lru_cache(maxsize=65_536)(self._inside)
        self.used: set[str] = set()  # the field rules that met something
        self.unread: set[str] = set()  # the scopes in which a payload had to be replaced whole

    def _inside(self, spot: Spot, name: str) -> Spot:
        inner = spot._replace(path=(*spot.path, name)[-limits.NESTING :])
        rules = self._rules.fields_over(spot.scope, inner.path)
        self.used.update(rules)
        return inner.covered() if rules else inner

    def header(self, name: str, spot: Spot) -> Spot:
        return spot.covered() if self._rules.covers_header(name) else self.inside(spot, name)

    def payload(self, payload: bytes | None, spot: Spot, headers: Headers, strict: bool = True) -> bytes | None:
        """With `strict`, a payload in which a rule's field cannot be looked for is replaced whole."""
        if not payload or payload == MASK.encode():
            return payload
        framing = Framing.of(payload, headers)
        prefix, body = (framing.prefix, framing.body) if framing else (b"", payload)
        text = as_text(body)
        if _is_json(text) and not _CONTROL.search(body):
            return prefix + as_bytes(self._json(text, spot))
        if not framing and "&" in text and _FORM.fullmatch(text):
            return as_bytes(self.form(text, spot))
        strict = strict and spot.cover is Cover.NONE and self._rules.looks_into(spot.scope)
        decoded = self._formats.decode(payload, headers)
        is_guess = decoded.format == "text" and "column 1" in decoded.data
        has_numbers = is_guess or decoded.format == "Protobuf"
        is_readable = decoded.format != "bytes" and (not has_numbers or self._rules.has_positions_for(spot.scope))
        if strict and not is_readable:
            spot = self._blind(spot)
        if is_readable or decoded.format == "Protobuf":
            try:
                changed = self._tree(decoded.data, spot, (), decoded)
                return payload if repr(changed) == repr(decoded.data) else decoded.encode(changed)
            except Exception:  # a pseudonym that the format cannot hold
                spot = self._blind(spot)
        return prefix + self.blob(body, spot) if _CONTROL.search(payload) else self.blob(payload, spot)

    def _blind(self, spot: Spot) -> Spot:
        self.unread.add(spot.scope)
        return spot.covered(Cover.BLIND)

    def blob(self, data: bytes, spot: Spot) -> bytes:
        return self.visitor.leaf(data, spot) if _CONTROL.search(data) else as_bytes(self.text(as_text(data), spot))

    def text(self, text: str, spot: Spot) -> str:
        """A string, which may itself hold JSON, or text in base64."""
        if text == MASK:
            return text
        if text[:1] in ("{", "[") and len(spot.path) < limits.NESTING and _is_json(text):
            return self._json(text, spot)
        if len(text) >= 12 and _BASE64.fullmatch(text):
            inner = as_text(base64.b64decode(text))
            if inner.isprintable() and (changed := self.text(inner, spot)) != inner:
                return base64.b64encode(as_bytes(changed)).decode()
        return self.visitor.leaf(text, spot)

    def name(self, name: str, spot: Spot) -> str:
        """The key of an entry. One that reads like a field's name is structure, unless it is a known value."""
        return self.visitor.leaf(name, STRUCTURE if _FIELD_NAME.fullmatch(name) else spot)

    def form(self, text: str, spot: Spot) -> str:
        def parameter(match: re.Match[str]) -> str:
            name = unquote_plus(match[1]).replace("[", ".").replace("]", "")
            return f"{match[1]}={self.text(match[2], self.inside(spot, name))}"

        return "&".join(
            parameter(match) if (match := _PARAMETER.fullmatch(part)) else self.text(part, spot)
            for part in text.split("&")
        )

    def _json(self, text: str, spot: Spot) -> str:
        holders, here = [spot], spot

        def token(match: re.Match[str]) -> str:
            nonlocal here
            written, colon, numeral = match.groups()
            if numeral:
                return self.visitor.numeral(numeral, here)
            if written:
                old = json.loads(written, strict=False) if "\\" in written else written[1:-1]
                if colon:
                    here = self.inside(holders[-1], old)
                new = self.name(old, holders[-1]) if colon else self.text(old, here)
                return match[0] if new == old else _spelled_like(written, new) + (colon or "")
            if match[0] in "[{":
                holders.append(here := self.inside(here, ANY_ITEM) if match[0] == "[" else here)
            else:
                holders.pop()
                here = holders[-1]
            return match[0]

        return _JSON_TOKEN.sub(token, text)

    def _tree(self, data: Any, spot: Spot, path: Path, decoded: Decoded) -> Any:
        if isinstance(data, dict):
            is_named = decoded.format not in ("Protobuf", "text")
            return {
                self.name(key, spot) if is_named else key: self._tree(it, self.inside(spot, key), (*path, key), decoded)
                for key, it in data.items()
            }
        if isinstance(data, list):
            return [self._tree(item, self.inside(spot, ANY_ITEM), (*path, 0), decoded) for item in data]
        if isinstance(data, str):
            symbols = [it for it in decoded.choices(path) if it is not None]
            if data in symbols:
                return self.visitor.symbol(data, symbols, spot)
            return self.text(data, spot) if data.isprintable() else as_text(self.blob(as_bytes(data), spot))
        if isinstance(data, bytes):
            return self.blob(data, spot)
        return data if data is None or isinstance(data, bool) else self.visitor.leaf(data, spot)


def _spelled_like(written: str, text: str) -> str:
    spelled = json.dumps(text, ensure_ascii=written.isascii())
    spelled = spelled if "\\ud" not in written.lower() or written.isascii() else json.dumps(text)
    return spelled.replace("/", "\\/") if "\\/" in written and "\\\\/" not in written else spelled
