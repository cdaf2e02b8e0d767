"""The two visitors: `Collector` gathers the values that the rules cover, and `Replacer` replaces each occurrence."""

import re
from collections import defaultdict
from collections.abc import Iterator

from kreplay.formats.base import as_bytes, as_text
from kreplay.privacy.locations import STATE, Cover, Leaf, Location
from kreplay.privacy.pseudonyms import Pseudonyms
from kreplay.privacy.words import WORD, rewrite, unescaped, words_of

Words = tuple[str, ...]

# A shorter value occurs by chance in other places, and replacing it there would change the replay.
_FEWEST_LETTERS, _FEWEST_DIGITS = 4, 5
_NAME_WORDS = 8  # a value up to this long is a name or an address, whose single words identify; a longer one is prose
_PROSE_WORDS = 4  # each run of this many words of prose is looked for, so that a quotation is found too
_QUOTED_WORDS = 500
_REMEMBERED_CHARS, _CHARS_PER_ENTRY = 1_000_000, 100
_TEXT = re.compile(r"[^\udc80-\udcff]+")
_RAW_BYTE = re.compile(r"[\udc80-\udcff]")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


def _is_distinctive(words: Words) -> bool:
    """Whether the words are long enough to be looked for outside the covered fields."""
    joined = "".join(words)
    return len(joined) >= (_FEWEST_DIGITS if joined.isdigit() else _FEWEST_LETTERS)


def _runs(words: Words, length: int) -> Iterator[Words]:
    return (words[at : at + length] for at in range(len(words) - length + 1))


def _shape(text: str) -> str | None:
    """The classes of its characters, as `Aa Aa` for a name. None if it could be a constant, an amount or a time."""
    if len(text) > 100 or re.fullmatch(r"[a-z_]*|[A-Z_]*|-?\d{0,6}(\.\d+)?|\d{4}-\d\d-\d\d[T ].*", text):
        return None
    if text.isdigit():
        return "9" * len(text)
    return re.sub(r"(.)\1+", r"\1", "".join(map(_class_of, text)))


def _class_of(char: str) -> str:
    return "9" if char.isdigit() else "A" if char.isupper() else "a" if char.isalpha() else char


class Phrases:
    """Runs of words, to be found in other text."""

    def __init__(self) -> None:
        self._phrases: set[Words] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)

    def add(self, words: Words) -> None:
        if _is_distinctive(words):
            self._phrases.add(words)
            self._lengths[words[0]].add(len(words))

    def find(self, words: Words) -> set[int]:
        """The indexes of the words that belong to a phrase."""
        found: set[int] = set()
        for at, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                if words[at : at + length] in self._phrases:
                    found.update(range(at, min(at + length, len(words))))
        return found


class Collector:
    def __init__(self) -> None:
        self.has_matched_any = False
        self.values: set[Words] = set()
        self.short_numbers: set[str] = set()  # covered, but not looked for elsewhere
        self.phrases = Phrases()  # replaced everywhere
        self.pieces = Phrases()  # parts of covered values, replaced only in what the service made
        self._pieces: set[Words] = set()
        self._shapes: set[str | None] = set()
        self._has_emails = False
        self._read: set[str] = set()  # what the service read and no rule covers
        self._columns: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def leaf(self, value: Leaf, location: Location) -> Leaf:
        self.has_matched_any |= location.cover is Cover.RULE
        if isinstance(value, bytes):
            text = _RAW_BYTE.sub(" ", as_text(value))
        elif isinstance(value, str) or _is_distinctive(words_of(repr(value))):
            text = str(value)
        else:
            self._collect_short(repr(value), location)
            return value
        if location.cover is Cover.RULE:
            self._collect(text)
        elif location.cover is Cover.UNREADABLE:
            self._collect_pieces(words := words_of(text))
            if _PROSE_WORDS <= len(words) <= _QUOTED_WORDS:  # a dead letter may quote the whole payload
                self.phrases.add(words)
            self._collect_shape(text)
        elif location.scope == STATE:
            self._columns[location.path].add(text)
        elif not location.from_service:
            self._read.add(text)
        return value

    def numeral(self, text: str, location: Location) -> str:
        self.has_matched_any |= location.cover is Cover.RULE
        if len(text) >= _FEWEST_LETTERS and _is_distinctive(words_of(text)):  # the length is quicker to check
            self.leaf(text, location)
        else:
            self._collect_short(text, location)
        return text

    def _collect_short(self, numeral: str, location: Location) -> None:
        if location.cover is Cover.RULE:
            self.short_numbers.add(numeral)

    def symbol(self, value: str, symbols: list[str], location: Location) -> str:
        self.has_matched_any |= location.cover is Cover.RULE
        return self.leaf(value, location) if location.cover is Cover.NONE else value

    def _collect(self, text: str) -> None:
        words = words_of(text)
        if not words or words in self.values:
            return
        self.values.add(words)
        self._collect_shape(text)
        if len(words) > _NAME_WORDS:
            for run in _runs(words, _PROSE_WORDS):
                self.phrases.add(run)
        else:
            self.phrases.add(words)
            self.phrases.add(("".join(words),))  # a card or phone number may occur without its spaces
            self._collect_pieces(words)

    def _collect_shape(self, text: str) -> None:
        self._shapes.add(_shape(text))
        self._has_emails = self._has_emails or ("@" in text and _EMAIL.search(text) is not None)

    def _collect_pieces(self, words: Words) -> None:
        self._pieces.update(_runs(words, 1), _runs(words, 2))

    def finish(self) -> None:
        """Call it after the traversal. Words that the service also read in uncovered fields are not replaced alone."""
        public = self._public()
        self._shapes.discard(None)
        for text in [
            text for column in self._columns.values() for text in self._from_before_the_window(column, public)
        ]:
            self._collect(text)
        for piece in self._pieces - public:
            self.pieces.add(piece)
        self._columns.clear()

    def _public(self) -> set[Words]:
        """Uses up what the service read. Of that, only words that a piece or the state also has can matter."""
        state = (word for column in self._columns.values() for text in column for word in words_of(text))
        asked = {word for piece in self._pieces for word in piece}.union(state)
        public: set[Words] = set()
        while self._read:
            words = words_of(self._read.pop())
            hidden = range(len(words)) if words in self.values else self.phrases.find(words)
            shown = tuple("" if at in hidden else word for at, word in enumerate(words))
            public.update(filter(asked.issuperset, [*_runs(shown, 1), *_runs(shown, 2), shown]))
        return public

    def _from_before_the_window(self, column: set[str], public: set[Words]) -> Iterator[str]:
        """State also holds values from before the window, which the rules never saw.

        All values under one path count as covered if any of them is a covered value, or has the shape of one.
        """
        unknown = [text for text in column if words_of(text) not in public]
        if any(words_of(text) in self.values or _shape(text) in self._shapes for text in unknown):
            yield from (text for text in unknown if not text.isdigit() or _is_distinctive((text,)))
        elif self._has_emails:
            found = (email for text in unknown if "@" in text for email in _EMAIL.findall(unescaped(text)))
            yield from (email for email in found if words_of(email) not in public)


class Replacer:
    def __init__(self, collected: Collector, pseudonyms: Pseudonyms) -> None:
        self._collected, self._pseudonyms = collected, pseudonyms
        self._done: dict[tuple[str, bool], str] = {}
        self._done_chars = 0

    def leaf(self, value: Leaf, location: Location) -> Leaf:
        pseudonyms, is_covered = self._pseudonyms, location.cover is not Cover.NONE
        if isinstance(value, str):
            return pseudonyms.text(value) if is_covered else self._mentions(value, location.from_service)
        if isinstance(value, bytes):
            if is_covered:
                return pseudonyms.binary(value)
            return as_bytes(_TEXT.sub(lambda run: self._mentions(run[0], location.from_service), as_text(value)))
        return type(value)(pseudonyms.number(value)) if is_covered or self._is_known(repr(value), location) else value

    def numeral(self, text: str, location: Location) -> str:
        return (
            self._pseudonyms.numeral(text)
            if location.cover is not Cover.NONE or self._is_known(text, location)
            else text
        )

    def symbol(self, value: str, symbols: list[str], location: Location) -> str:
        return value if location.cover is Cover.NONE else str(self._pseudonyms.choice(symbols, value))

    def _is_known(self, numeral: str, location: Location) -> bool:
        if len(numeral) < _FEWEST_DIGITS:
            return False
        words = words_of(numeral)
        is_piece = location.from_service and len(self._collected.pieces.find(words)) == len(words)
        return _is_distinctive(words) and (words in self._collected.values or is_piece)

    def _mentions(self, text: str, from_service: bool) -> str:
        """The text with a pseudonym for each covered value that it contains."""

        def change(plain: str) -> str:
            matches = list(WORD.finditer(plain))
            words = tuple(match[0].lower() for match in matches)
            found = set(range(len(words))) if words in self._collected.values else self._collected.phrases.find(words)
            parts: list[str] = []
            end = 0
            for at in sorted(found | self._collected.pieces.find(words) if from_service else found):
                parts += plain[end : matches[at].start()], self._pseudonyms.word(matches[at])
                end = matches[at].end()
            return "".join(parts) + plain[end:]

        if (text, from_service) not in self._done:
            self._done_chars += len(text) + _CHARS_PER_ENTRY
            if self._done_chars > _REMEMBERED_CHARS:
                self._done, self._done_chars = {}, 0
            self._done[text, from_service] = rewrite(text, change)
        return self._done[text, from_service]
