"""Other ways to write a text: as a producer might spell a symbol, a date or a number, or frame a binary payload."""

import calendar
import itertools
import re
import string
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

from kreplay.diff.anomalies import template_of
from kreplay.diff.constants import Constants
from kreplay.diff.similarity import is_respelling
from kreplay.model.text import decode_exactly, encode_exactly

_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?")
_QUANTITY = re.compile(r"\d+ ?[A-Za-z]{1,3}(?![a-z]) ?")
_PLAIN_NUMBER = re.compile(r"-?\d{1,30}(\.\d+)?")
_SEPARATED_NUMBER = re.compile(
    r"-?\d+(?:(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*)?(?:(?P<point>[.,])(?P<decimals>\d{1,9}))?"
)
_VERSION_SUFFIXES = ("-rc1", "-beta.2", "+build5")  # as Semantic Versioning has them
_NEXT_LETTERS = str.maketrans(
    string.ascii_letters, "".join(it[1:] + it[0] for it in (string.ascii_lowercase, string.ascii_uppercase))
)
_EXAMPLE_TIME = datetime(2025, 3, 14, 10, 30, 15, tzinfo=timezone.utc)
_LONGEST = 1_000
_PARTS = 40
_PATTERNS = 3
_NUMBERS = 4
_SYMBOLS = 4
_EDITED_BYTES = 24


def respellings(text: str, symbols: list[Any]) -> Iterator[str]:
    """If the text is one of the symbols in another case or with spaces around it: the other ways to write those."""
    if is_respelling(text, symbols):
        for symbol in (it for it in symbols[:_SYMBOLS] if isinstance(it, str)):
            yield from (symbol.lower(), symbol.upper(), symbol.title(), f" {symbol}", f"{symbol} ", f"{symbol}\n")


def other_days(text: str) -> list[str]:
    """An ISO 8601 date or time on the days where calendars are irregular: ends of months, and a leap day."""
    year = int(text[:4]) or 1
    days = [f"{year:04}-{month:02}-{calendar.monthrange(year, month)[1]}" for month in (1, 12, 2, 3, 8, 11, 4)]
    days += [f"{year - year % 4:04}-02-29", *(f"{year:04}-{day}" for day in ("01-01", "01-29", "01-30", "12-15"))]
    return [day + text[10:] for day in days]


def real_notations(text: str, healthy: list[Any]) -> list[str]:
    """Notations that a producer of this text may well use too.

    Empty unless the text is a valid value in another notation. If it is, a fix must read it, and need not read garbage.
    """
    texts = [it for it in healthy if isinstance(it, str) and 0 < len(it) <= _LONGEST]
    families = (_times, _encodings, _numbers, _quantities, _affixes) if len(text) <= _LONGEST else ()
    return next(filter(None, (family(text, texts) for family in families)), [])


def _times(text: str, healthy: list[str]) -> list[str]:
    """An ISO 8601 time in other zones and precisions."""
    if not (time := _ISO_TIME.fullmatch(text)):
        return []
    seconds = f"{time[1]}T{time[2] or '10:30'}{time[3] or ':00'}"
    zones = [seconds + end for end in ("Z", "+02:00", "-05:00", "", ".250Z", ".250000", "+00:00")]
    return [*zones, time[1], seconds.replace("T", " ")]


def _encodings(text: str, healthy: list[str]) -> list[str]:
    """A document with a byte order mark, in the other encoding that programs write with one."""
    is_a_document = text.startswith(("\ufeff{", "\ufeff["))
    return [text, decode_exactly(text.encode("utf-16-le", "replace"))] if is_a_document else []


def _numbers(text: str, healthy: list[str]) -> list[str]:
    """For "12,50" or "1,250.00": the lowest and the highest healthy number, with the same separators."""
    numbers = sorted(float(it) for it in healthy if _PLAIN_NUMBER.fullmatch(it))
    found = _SEPARATED_NUMBER.fullmatch(text)
    if not found or not numbers or _PLAIN_NUMBER.fullmatch(text):
        return []
    point = found["point"] or ("," if found["group"] == "." else ".")
    separators = str.maketrans({".": point, ",": found["group"] or "."})
    decimals = len(found["decimals"] or "")
    return [f"{it:,.{decimals}f}".translate(separators) for it in (numbers[0], numbers[-1])]


def _quantities(text: str, healthy: list[str]) -> list[str]:
    """For a text that leaves out a quantity, as "PT12M" does beside "PT30M10S": those that leave out another."""
    usual = "".join(healthy[-1:])
    shorter = [(usual[: it.start()] + usual[it.end() :]).strip() for it in _QUANTITY.finditer(usual)]
    return shorter if template_of(text) in map(template_of, shorter) else []


def _affixes(text: str, healthy: list[str]) -> list[str]:
    """For a healthy pattern with more around it, as "2.1.0-rc1" is beside "2.0.3": other healthy texts with as much."""
    patterns = {template_of(it): it for it in healthy}
    if len(patterns) > _PATTERNS or not all(it[0] == "0" and not _PLAIN_NUMBER.fullmatch(it) for it in patterns):
        return []
    for pattern, example in patterns.items():
        found = re.search(re.escape(pattern).replace("0", r"\d+"), text)
        if found and found[0] != text:
            before, after = text[: found.start()], text[found.end() :]
            is_a_version = pattern == "0.0.0" and after.startswith(("-", "+"))
            versions = [before + example + it for it in _VERSION_SUFFIXES if is_a_version]
            return [before + it + after for it in patterns.values()] + versions
    return []


def notations_in_the_code(text: str, constants: Constants) -> list[str]:
    """A date in each format that the code has, and the text with its word or unit replaced by one listed beside it."""
    if len(text) > _LONGEST:
        return []
    dates = [_EXAMPLE_TIME.strftime(it) for it in constants.time_formats if it.isprintable() and re.search(r"\d", text)]
    words = dict.fromkeys([text, *(re.findall(r"[^\d\s.,]+", text)[:2] if re.search(r"\d", text) else [])])
    return dates + [text.replace(word, other) for word in words for other in constants.listed_with(word)[:_PARTS]]


def other_notations(text: str) -> Iterator[str]:
    """The text with other letters, with other numbers, and with one part more or less."""
    if len(text) > _LONGEST:
        return
    # A fix that looks for the incident's own words misses these, though each word keeps its length.
    yield text.translate(_NEXT_LETTERS)
    for word in sorted(set(text.split()), key=lambda word: (-len(word), word))[:_NUMBERS]:
        yield from (text.replace(word, other) for other in (word.translate(_NEXT_LETTERS), "x" * len(word)))
    for found in itertools.islice(re.finditer(r"\d+", text), _NUMBERS):
        for digits in ("0", found[0][:-1], found[0] + "5", "9" * len(found[0]), f"1{found[0]}000"):
            yield text[: found.start()] + digits + text[found.end() :]
    if re.match(r"\d", text):
        yield f"-{text}"
    parts = re.split(r"(\W)", text)
    if 2 < len(parts) < _PARTS:
        yield from map("".join, (parts[:-2], parts[2:], parts + parts[-2:], parts[:2] + parts))


def other_bytes(payload: str) -> Iterator[str]:
    """For a payload without fields: each of its first bytes takes other values, and it ends at each of them."""
    data = encode_exactly(payload)
    for index in range(min(len(data), _EDITED_BYTES)):
        for byte in dict.fromkeys((0, 1, (data[index] + 1) % 256, 255)):
            yield decode_exactly(data[:index] + bytes([byte]) + data[index + 1 :])
        yield decode_exactly(data[:index])


def damaged(healthy: list[Any]) -> Iterator[str]:
    """Healthy payloads that are cut short, end in zeros, or have one wrong byte. A cut may split a character."""
    payloads = [encode_exactly(it) for it in healthy if isinstance(it, str) and it]
    for data in (*payloads[-1:], *[it for it in payloads if not it.isascii()][:1]):
        cuts = [len(data) * share // 8 for share in (7, 4, 1)] + [len(data) - 1]
        cuts += [index + 1 for index, byte in enumerate(data[:_LONGEST]) if byte >= 0xC0][:1]
        for cut in cuts:
            flipped = data[:cut] + bytes(byte ^ 0x55 for byte in data[cut : cut + 1]) + data[cut + 1 :]
            yield from map(decode_exactly, (data[:cut], data[:cut].ljust(len(data), b"\0"), flipped))
