"""Encryption at rest, for all that goes to the store or to Redis. docs/architecture.md has the format.

The keys come from the environment and not from each command's options, so that whatever opens a fixture has them.
"""

import base64
import hmac
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kreplay.infra.files import read_text
from kreplay.model import limits
from kreplay.model.errors import KreplayError, NotReplayable, UsageError
from kreplay.model.text import decode

KEYS, KEYS_FILE = "KREPLAY_ENCRYPTION_KEYS", "KREPLAY_ENCRYPTION_KEYS_FILE"
FORMAT = 1
MAGIC = b"\x89KRE"
_KEY_BYTES, _SALT_BYTES, _NONCE_BYTES, _TAG_BYTES = 32, 16, 12, 16
_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,31}")
OVERHEAD_BYTES = len(MAGIC) + 2 + 32 + _SALT_BYTES + _NONCE_BYTES + _TAG_BYTES  # at most
_HOW = 'Write one ID=KEY a line, as from: echo "2026-01=$(openssl rand -base64 32)"'
_last_good: dict[str, "Keyring"] = {}


class MissingKey(NotReplayable):
    code = "missing_key"


@dataclass(frozen=True)
class Keyring:
    keys: dict[str, bytes] = field(repr=False)  # by id; the first encrypts

    @property
    def current(self) -> str:
        return next(iter(self.keys))

    @classmethod
    def parse(cls, text: str, source: str) -> "Keyring":
        """Parses ID=KEY entries. Its errors never quote the text, which is secret."""
        keys: dict[str, bytes] = {}
        entries = [it for line in text.splitlines() for it in line.partition("#")[0].split(",") if it.strip()]
        for number, entry in enumerate(entries, 1):
            name, _, spelled = (part.strip().strip("'\"") for part in entry.partition("="))
            key = _key_from(spelled)
            if key is None or not _ID.fullmatch(name := name.lower()):
                raise UsageError(f"entry {number} of {source} is not an id and a key of {_KEY_BYTES} bytes", _HOW)
            if keys.setdefault(name, key) != key:
                raise UsageError(f"{source} has two keys with the id {name}", "Give each key an id of its own.")
        if not 0 < len(keys) <= limits.ENCRYPTION_KEYS:
            raise UsageError(f"{source} must hold from 1 to {limits.ENCRYPTION_KEYS} keys", _HOW)
        return cls(keys)


def _key_from(text: str) -> bytes | None:
    try:
        is_hex = len(text) == 2 * _KEY_BYTES
        key = bytes.fromhex(text) if is_hex else base64.b64decode(text.rstrip("=") + "=", b"-_", validate=True)
    except ValueError:
        return None
    return key if len(key) == _KEY_BYTES else None


def keyring() -> Keyring | None:
    """None when encryption is off. The file is read each time, so that rotation needs no restart."""
    text, path = (os.environ.get(name, "").strip() for name in (KEYS, KEYS_FILE))
    if text and path:
        raise UsageError(f"both {KEYS} and {KEYS_FILE} are set", "Unset one.")
    if not path:
        return Keyring.parse(text, KEYS) if text else None
    try:
        _last_good[path] = Keyring.parse(read_text(Path(path).expanduser()), path)
    except KreplayError as error:
        if path not in _last_good:  # while the file is being replaced, a daemon goes on with the last keys
            raise UsageError(f"{KEYS_FILE}: {error.message}", error.hint) from None
    return _last_good[path]


def check() -> str | None:
    """The id of the key that encrypts, if any. Raises UsageError now rather than at the first failure."""
    if (ring := keyring()) is not None:
        _cipher(ring.keys[ring.current], b"")
    return ring.current if ring else None


def _cipher(key: bytes, salt: bytes) -> Any:
    try:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    except ImportError:
        hint = "Install kreplay with its `encryption` extra."
        raise UsageError("encryption needs the package cryptography", hint) from None
    # A key of its own for each object: random nonces alone are safe for only 2**32 of them, and journals make many.
    return AESGCM(hmac.digest(key, b"kreplay encrypted %d" % FORMAT + salt, "sha256"))


def encrypt(data: bytes, context: bytes = b"") -> bytes:
    """Returns the data unchanged when encryption is off. Decrypting needs the same `context`."""
    if (ring := keyring()) is None:
        return data
    salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
    head = MAGIC + bytes([FORMAT, len(ring.current)]) + ring.current.encode() + salt + nonce
    return head + bytes(_cipher(ring.keys[ring.current], salt).encrypt(nonce, data, head + context))


def key_id(data: bytes) -> str | None:
    """The id of the key that the data is encrypted with, or None if it is not encrypted."""
    if not data.startswith(MAGIC):
        return None
    return decode(data[6 : 6 + data[5]]) if len(data) > 5 else ""


def decrypt(data: bytes, name: str, context: bytes = b"") -> bytes:
    """Data that is not encrypted comes back as it is. `name` is what errors call it."""
    if (wanted := key_id(data)) is None:
        return data
    if data[4:5] not in (b"", bytes([FORMAT])):
        raise NotReplayable(f"{name} is encrypted in format {data[4]}; this kreplay reads {FORMAT}", "Upgrade kreplay.")
    salt_at = 6 + len(wanted)
    nonce_at, body_at = salt_at + _SALT_BYTES, salt_at + _SALT_BYTES + _NONCE_BYTES
    if not _ID.fullmatch(wanted) or len(data) < body_at + _TAG_BYTES:
        raise NotReplayable(f"{name} is damaged: its encryption header is malformed", "Fetch it again.")
    ring = keyring()
    if ring is None or wanted not in ring.keys:
        hint = (
            f"Add it to the keys given, which are: {', '.join(ring.keys)}." if ring else f"Set {KEYS_FILE} or {KEYS}."
        )
        raise MissingKey(f"{name} is encrypted with the key {wanted}", hint)
    cipher = _cipher(ring.keys[wanted], data[salt_at:nonce_at])
    from cryptography.exceptions import InvalidTag

    try:
        return bytes(cipher.decrypt(data[nonce_at:body_at], data[body_at:], data[:body_at] + context))
    except InvalidTag:
        message = f"{name} does not decrypt: it is damaged, or {wanted} is not the key that had this id"
        raise NotReplayable(message, "Check the key, then fetch it again.") from None
