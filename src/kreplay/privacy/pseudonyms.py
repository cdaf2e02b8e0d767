"""Keyed pseudonyms of the same shape.

A word's shape is its length and the class of each character. The key arranges all words of one shape in a secret
cycle, and a word's pseudonym is the next word in that cycle. So two words never get the same pseudonym, which would
merge two customers in replay. A word keeps itself only if no other has its shape, like 0.
"""

import hashlib
import math
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from kreplay.privacy.words import WORD, rewrite

_ROUNDS = 8
_PIECE = 64  # a longer word is changed piece by piece
_REMEMBERED = 200_000
_HEX = re.compile(r"[0-9a-f]+")
_BYTE_KINDS = ((0x80, 0xC0), (0xC0, 0xC2), (0xC2, 0xE0), (0xE0, 0xF0), (0xF0, 0xF5), (0xF5, 0x100))
_OCTET_KINDS = (range(1), range(1, 10), range(10, 100), range(100, 256), range(256, 1000))


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.blake2b(key, person=b"kreplay redact").digest()
        self._known: dict[str, str] = {}

    def text(self, text: str) -> str:
        return rewrite(text, lambda plain: WORD.sub(self.word, plain))

    def number(self, number: int | float) -> int | float:
        """A number with the same sign, count of digits and exponent."""
        if isinstance(number, int):
            return int(self.text(str(number)))
        return float(self.numeral(repr(number))) if math.isfinite(number) else number

    def numeral(self, text: str) -> str:
        digits, *exponent = re.split(r"(?=[eE])", text)
        return self.text(digits) + "".join(exponent)

    def binary(self, data: bytes) -> bytes:
        return hashlib.shake_256(self._key + data).digest(len(data))

    def choice(self, symbols: Sequence[Any], symbol: Any) -> Any:
        return symbols[self._next(symbols.index(symbol), len(symbols), repr(symbols))]

    def word(self, match: re.Match[str]) -> str:
        """The pseudonym of a match of WORD, of the same length and with its capitals in the same places."""
        word = match[0]
        if (known := self._known.get(word)) is None:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            known = self._known[word] = self._new(match)
        return known

    def _new(self, match: re.Match[str]) -> str:
        word = match[0]
        if match["date"]:
            return self._date(match["date"]) + word[10:]
        if match["address"]:
            return ".".join(map(self._octet, word.split(".")))
        lower = "".join(char.lower() if len(char.lower()) == 1 else "i" for char in word)
        if match["uuid"]:  # its version and variant stay
            digits = self._spelled(lower[:14] + lower[15:19] + lower[20:], is_hex=True)
            changed = digits[:14] + lower[14] + digits[14:18] + lower[19] + digits[18:]
        else:
            changed = "".join(self._piece(lower[at : at + _PIECE]) for at in range(0, len(lower), _PIECE))
        return "".join(new.upper()[0] if old.isupper() else new for old, new in zip(word, changed, strict=True))

    def _piece(self, word: str) -> str:
        return self._spelled(word, is_hex=_HEX.fullmatch(word) is not None)

    def _spelled(self, word: str, is_hex: bool) -> str:
        alphabets = ["abcdef" if is_hex and char.isalpha() else _alphabet(char) for char in word]
        is_number = word.isascii() and word.isdigit()
        if is_number:  # a zero at either end decides how the number is printed
            for end in (0, -1):
                alphabets[end] = "0" if word[end] == "0" else "123456789"
        kind_of: Callable[[str], object] = _kind_of_number if is_number else lambda it: not _HEX.fullmatch(it)
        rank, size, kind = 0, 1, kind_of(word)
        for char, alphabet in zip(word, alphabets, strict=True):
            rank, size = rank * len(alphabet) + alphabet.index(char), size * len(alphabet)
        shape = ascii([(alphabet[0], len(alphabet)) for alphabet in alphabets])
        while True:
            rest = rank = self._next(rank, size, shape)
            chars = []
            for alphabet in reversed(alphabets):
                rest, index = divmod(rest, len(alphabet))
                chars.append(alphabet[index])
            if kind_of(candidate := "".join(reversed(chars))) == kind:
                return candidate

    def _date(self, text: str) -> str:
        """Another day of the same decade. An invalid date stays invalid."""
        try:
            day = date.fromisoformat(text)
        except ValueError:
            return self._piece(text[:4]) + "-00-00"
        decade = day.year // 10 * 10
        days = range(date(max(decade, 1), 1, 1).toordinal(), date(decade + 9, 12, 31).toordinal() + 1)
        return date.fromordinal(self.choice(days, day.toordinal())).isoformat()

    def _octet(self, text: str) -> str:
        kind = next(kind for kind in _OCTET_KINDS if int(text) in kind)
        return str(self.choice(kind, int(text))).zfill(len(text))

    def _next(self, rank: int, size: int, shape: str) -> int:
        """The next rank in the cycle: shuffle with a Feistel network, add one, and undo the shuffle."""
        if size == 1:
            return 0
        half = ((size - 1).bit_length() + 1) // 2
        mask, width = (1 << half) - 1, (half + 7) // 8
        seeded = hashlib.shake_256(self._key + shape.encode())

        def shuffled(value: int, rounds: range) -> int:
            while True:
                halves = [value >> half, value & mask]
                for turn in rounds:
                    hashed = seeded.copy()
                    hashed.update((halves[~turn & 1] << 8 | turn).to_bytes(width + 1, "big"))
                    halves[turn & 1] ^= int.from_bytes(hashed.digest(width), "big") & mask
                if (value := halves[0] << half | halves[1]) < size:
                    return value

        return shuffled((shuffled(rank, range(_ROUNDS)) + 1) % size, range(_ROUNDS)[::-1])


def _kind_of_number(digits: str) -> object:
    """What a pseudonym must keep to pass validation: a card's valid check digit, and fitting 32 or 64 bits."""
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    is_card = 13 <= len(digits) <= 19 and sum(sum(divmod(product, 10)) for product in doubled) % 10 == 0
    return is_card, int(digits) < 1 << 31, int(digits) < 1 << 63


@lru_cache(maxsize=4096)
def _alphabet(char: str) -> str:
    """The characters that may stand for this one: those of its script, kind and length in UTF-8."""
    if char.isascii():
        return string.digits if char.isdigit() else string.ascii_lowercase if char.isalpha() else char
    if 0xDC80 <= ord(char) <= 0xDCFF:
        low, high = next(kind for kind in _BYTE_KINDS if ord(char) - 0xDC00 < kind[1])
        return "".join(chr(0xDC00 + byte) for byte in range(low, high))

    def kind(one: str) -> object:
        return unicodedata.category(one), one.isalnum(), one.upper().lower() == one, one.upper() == one

    block = ord(char) & ~0x7F
    return "".join(other for other in map(chr, range(block, block + 0x80)) if kind(other) == kind(char))
