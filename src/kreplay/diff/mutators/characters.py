"""A mutator for texts: an unusual character gives way to others that the same code is likely to stumble over."""

import unicodedata

from kreplay.diff.documents import KEY, Slot
from kreplay.diff.mutators.candidate import KIND, Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage

# By Unicode category, or by its first letter. The members differ in what partial fixes depend on: whether Latin-1 has
# them, whether they decompose to ASCII, how many bytes they take, and whether a change of case keeps their length.
_NOT_ASCII = {
    "Ll": "éüßøłıñяα",
    "Lu": "ÉÜØŁİÑЯΩ",
    "L": "中あשع한𠮷é",
    "M": "\u0301\u0308\u093f\ufe0f",
    "N": "٣３²½Ⅳ",
    "P": "’“–…«¿。",
    "S": "€£©™°→😀",
    "Z": "\u00a0\u2009\u3000\u2028",
    "Cs": "\ud83d\ude00\ud800\udfff",  # halves of surrogate pairs, each by itself
    "C": "\u200b\u200d\ufeff\u202e\u00ad\u0085",
}
_ASCII = ("[]{}()<>", "\"'\\`", ",;|:", " \t\n\r\0\x1b", "%&?#=+/@", ".-_*$^~!")
_CHARACTERS_OF_A_TEXT = 3
_EXAMINED = 4_000


def _same_class(character: str) -> str:
    if character.isascii():
        return next((group for group in _ASCII if character in group), "" if character.isalnum() else _ASCII[3])
    category = unicodedata.category(character)
    return _NOT_ASCII.get(category) or _NOT_ASCII[category[0]]


def other_characters(message: EditableMessage) -> Stream:
    """Each character that no healthy message has in its field becomes each other character of its class."""

    def of(slot: Slot) -> Stream:
        text = message.document.get(slot)
        if not isinstance(text, str):
            return
        healthy = (value[:_EXAMINED] for value in message.column(slot).distinct if isinstance(value, str))
        usual = set().union(*healthy)
        unusual = [char for char in dict.fromkeys(text[:_EXAMINED]) if char not in usual and _same_class(char)]
        for character in unusual[:_CHARACTERS_OF_A_TEXT]:
            for other in _same_class(character):
                yield from message.set(slot, text.replace(character, other), family=KIND)

    headers = [slot for slot in message.document.slots if slot[0] == "header"]
    return interleave(map(of, [*message.leaves, *headers, KEY]))
