"""Authentication and roles: reads the token file, and says who a token belongs to and which services they may see."""

import hashlib
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from kreplay.infra.files import read_text
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError, UsageError

ROLES = ("viewer", "operator")
_SHORTEST_TOKEN = 16
_FORMAT_HINT = "Write NAME ROLE SERVICES TOKEN, as in `oncall operator job_store,billing-* TOKEN`."


class Unauthenticated(KreplayError):
    code = "unauthenticated"


class Forbidden(KreplayError):
    code = "forbidden"


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    services: tuple[str, ...] = ("*",)

    @property
    def operates(self) -> bool:
        return self.role == "operator"

    @property
    def sees_all(self) -> bool:
        return "*" in self.services

    def sees(self, service: str | None) -> bool:
        """Data whose service is unknown (None) is visible only to callers who see every service."""
        return self.sees_all or (
            service is not None and any(fnmatchcase(service.lower(), glob) for glob in self.services)
        )


LOCAL = Caller("local", "operator")  # every caller, when Studio runs on loopback without tokens


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """A file of tokens. It is read again when it changes, so that a token can be revoked without a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version = self._file_version()
        self._callers = _parse(path)

    def _file_version(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def caller(self, token: str | None) -> Caller:
        """Raises Unauthenticated for a missing or unknown token."""
        if (version := self._file_version()) != self._version:
            try:
                self._callers = _parse(self._path)
            except KreplayError as error:  # refuse all: the edit may have been meant to revoke a token
                log.error("every token is refused until the token file is fixed", cause=error.message)
                self._callers = {}
            self._version = version
        # Tokens are looked up by digest, so the look-up's timing reveals nothing about them.
        if not token or (caller := self._callers.get(_digest(token.strip()))) is None:
            message = "the token is not known" if token else "this needs a token"
            raise Unauthenticated(message, "Send `Authorization: Bearer TOKEN`, or sign in.")
        return caller


def _parse(path: Path) -> dict[str, Caller]:
    callers: dict[str, Caller] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        words, where = re.sub(r"\s*,\s*", ",", re.sub(r"(^|\s)#.*", "", line)).split(), f"line {number} of {path}"
        if not words:
            continue
        if len(words) != 4 or words[1].lower() not in ROLES:  # the line holds a secret, so it is not shown
            raise UsageError(f"{where} is not a token", f"{_FORMAT_HINT} The roles are {' and '.join(ROLES)}.")
        name, role, services, token = words
        hashed = re.fullmatch(r"sha256:([0-9a-f]{64})", token.lower())
        if not hashed and (len(token) < _SHORTEST_TOKEN or not token.isascii() or token.lower().startswith("sha256:")):
            message = f"the token on {where} is neither {_SHORTEST_TOKEN} or more ASCII characters, nor sha256:DIGEST"
            raise UsageError(message, "Make one with `openssl rand -hex 24`.")
        if (digest := hashed[1] if hashed else _digest(token)) in callers:
            raise UsageError(f"the token on {where} is there twice", "Give each line its own.")
        callers[digest] = Caller(name, role.lower(), tuple(filter(None, services.lower().split(","))))
    if not callers:
        raise UsageError(f"{path} holds no token", _FORMAT_HINT)
    return callers
