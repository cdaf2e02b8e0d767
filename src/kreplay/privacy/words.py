"""Splits text into words, and rewrites them, whether they are plain or escaped for a URL, for JSON or by `repr`."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from kreplay.formats.base import as_bytes, as_text

_LETTER = r"(?:[^\W_]|[\udc80-\udcff])"  # the surrogates stand for bytes that are not UTF-8
WORD = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|(?P<uuid>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})"
    r"|(?P<address>[0-9]{1,3}(?:\.[0-9]{1,3}){3})"
    rf")(?!{_LETTER})|{_LETTER}+"
)
# Each quoting doubles the backslashes, as in the repr of a JSON payload.
_ESCAPE = re.compile(r"(?:%[0-9A-Fa-f]{2})+|(\\{1,8})(?:x[0-9a-f]{2}(?:\1x[0-9a-f]{2})*|u[0-9a-fA-F]{4}|[nrt])")
Spelling = Callable[[str], str]


def _in_url(char: str) -> str:
    return quote(as_bytes(char))


def _in_repr(slashes: str) -> Spelling:
    return lambda char: "".join(f"{slashes}x{byte:02x}" for byte in as_bytes(char))


def _in_json(slashes: str) -> Spelling:
    return lambda char: f"{slashes}u{ord(char):04x}"


def _characters(text: str) -> Iterator[tuple[str, str, Spelling]]:
    """For each character: itself, how it is written, and a function that writes another with the same escapes."""
    at = 0
    for escape in _ESCAPE.finditer(text):
        yield from ((char, char, str) for char in text[at : escape.start()])
        written, slashes, at = escape[0], escape[1] or "", escape.end()
        if written[len(slashes)] in "nrt":
            yield "\n", written, str
        elif written[len(slashes)] == "u":
            yield chr(int(written[-4:], 16)), written, _in_json(slashes)
        else:
            width, spelling = (len(slashes) + 3, _in_repr(slashes)) if slashes else (3, _in_url)
            for char in as_text(bytes.fromhex(re.sub(r"[%\\x]", "", written))):
                size = width * len(as_bytes(char))
                yield char, written[:size], spelling
                written = written[size:]
    yield from ((char, char, str) for char in text[at:])


def unescaped(text: str) -> str:
    return "".join(char for char, _, _ in _characters(text)) if _ESCAPE.search(text) else text


def words_of(text: str) -> tuple[str, ...]:
    if text.isalnum():  # as most values are
        return (text.lower(),)
    return tuple([word[0].lower() for word in WORD.finditer(unescaped(text))])


def rewrite(text: str, change: Callable[[str], str]) -> str:
    """`change` gets the text without its escapes, and must keep its length."""
    if not _ESCAPE.search(text):
        return change(text)
    before = list(_characters(text))
    after = change("".join(char for char, _, _ in before))
    pairs = zip(before, after, strict=True)
    return "".join(written if new == char else spelling(new) for (char, written, spelling), new in pairs)
