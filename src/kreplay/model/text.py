"""The one rule for text that is not valid Unicode, outside the tap.

Bytes need not be UTF-8, and a Python string may hold half of a surrogate pair, such as the "\\ud83d" in a JSON message
that was cut in the middle of an emoji. Neither can go into a file, a page or a terminal as it is. There are two cases:

- Text for a reader or for storage has such parts spelled out, as `\\xff` or `\\ud83d`. Use `decode`, `encode`,
  `well_formed` and `encode_json`.
- A payload that is edited and encoded again must keep its bytes. Use `decode_exactly` and `encode_exactly`.
"""

import codecs
from typing import Any, TypeVar, cast

import msgspec

Data = TypeVar("Data")
SPELL_OUT = "backslashreplace"  # for the `errors` argument of a stream
_EXACT = "kreplay.exact"


def decode(data: bytes) -> str:
    return data.decode(errors=SPELL_OUT)


def encode(text: str) -> bytes:
    return text.encode(errors=SPELL_OUT)


def well_formed(data: Data) -> Data:
    """A string, or nested containers and structs, with every lone surrogate spelled out. Other values are kept."""
    value: Any = data
    if isinstance(value, str):
        value = value if value.isascii() else encode(value).decode()
    elif isinstance(value, dict):
        value = {well_formed(key): well_formed(item) for key, item in value.items()}
    elif isinstance(value, list):
        value = [*map(well_formed, value)]
    elif isinstance(value, tuple):
        value = (*map(well_formed, value),)
    elif isinstance(value, msgspec.Struct):
        value = msgspec.structs.replace(value, **well_formed(msgspec.structs.asdict(value)))
    return cast(Data, value)


def encode_json(data: object) -> bytes:
    return msgspec.json.encode(well_formed(data))


def decode_exactly(data: bytes) -> str:
    """Each byte that is not UTF-8 becomes one of the surrogates U+DC80 to U+DCFF, as in `os.fsdecode`."""
    return data.decode(errors="surrogateescape")


def encode_exactly(text: str) -> bytes:
    """The inverse of `decode_exactly`. Any other lone surrogate is spelled out, which is also its escape in JSON."""
    return text.encode(errors=_EXACT)


def _restore_byte_or_spell_out(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    char = error.object[error.start]
    return char.encode(errors="surrogateescape" if "\udc80" <= char <= "\udcff" else SPELL_OUT), error.start + 1


codecs.register_error(_EXACT, _restore_byte_or_spell_out)
