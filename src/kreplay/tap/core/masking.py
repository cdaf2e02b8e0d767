"""Keeps secrets out of the recording.

A secret is recognised by its name, such as `DB_PASSWORD` or `Authorization`. The masker then remembers its value,
and masks that value wherever else it appears.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

MASK = "***masked***"

_SECRET_WORDS = (
    r"passw(or)?d|passphrase|secrets?|credentials?|authorization|cookie|jwt|signature|jaas|apikey"
    r"|(api|access|private|account|license|signing|encryption|hmac|app|master)_key"
)
# In a message header, a bare "token" or "key" is more often data, such as an idempotency token.
_HEADER_WORDS = _SECRET_WORDS + r"|(auth|access|api|bearer|id|refresh|session|security|csrf)_token"
_SETTING_WORDS = _SECRET_WORDS + r"|pass|pgpassword|token|dsn|auth|salt|key_pem|user_info|webhook(_url)?"
_HARMLESS_ENDINGS = (
    r"_(file|path|dir|location|topic|endpoint|ttl|seconds|ms|timeout|enabled|length|count|size|limit|rate|name"
    r"|type|method|mechanism|header|field|prefix|mode|url|uri)$"
)
_URL_PASSWORD = r"(://[^/\s:@]*:)([^/\s]+)(@)"
_ASSIGNMENT = r"""(?<![\w.-])([\w.-]{1,80})(["']?[ \t]*[=:][ \t]*)("[^"\n]*"|'[^'\n]*'|[^\s"'&;,{\[][^\s"'&;,]*)"""
_SECRET_PATH = r"(^|/)(\.?secrets?|\.ssh|\.aws|\.gnupg|\.kube)/|\.(pem|key|p12|pfx|jks|keytab)$|/\.(netrc|pgpass)$"
_SHORTEST_KNOWN_SECRET = 8
_ISSUED_SECRETS = 16
_QUOTED_MASK = r"(\*|%2[Aa]){3}masked(\*|%2[Aa]){3}"
# In a URL's query these are credentials too. A paging token is not, and replay needs it to tell requests apart.
_QUERY_WORDS = r"^(sig|token|auth|pass|pwd|appid|apitoken)$|(^|_)(subscription|auth|client)_key$"
_LONG_KEY = 20  # `key=` is an API key at some services and a record's key at others; the former are long
# Every name that `is_secret_header` matches contains one of these, so a body without them needs no regex.
_HINTS = (
    b"pass",
    b"secret",
    b"credential",
    b"authorization",
    b"cookie",
    b"jwt",
    b"signature",
    b"jaas",
    b"key",
    b"token",
    b"masked",
)
_JSON_FIELD = rb'("([\w.-]{1,80})"\s{0,8}:\s{0,8}")((?:[^"\\]|\\.)+)'
_FORM = rb"[\w.%-]+=[^\s&]*(&[\w.%\[\]-]+=[^\s&]*)*"


def _words(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()).strip("_")


def _has_word(words: str, pattern: str) -> bool:
    return re.search(rf"(^|_)({pattern})(_|$)", words) is not None


class Masker:
    def __init__(self, unmasked: Iterable[str] = ()) -> None:
        self._unmasked = {_words(name) for name in unmasked}
        self._known: set[str] = set()
        self.secrets: tuple[bytes, ...] = ()  # `_known` as bytes, for searching data that is already encoded
        self._issued: list[str] = []  # tokens from HTTP answers; they are renewed for ever, so keep only the latest
        self._headers: dict[str, bool] = {}
        self._parameters: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        """Whether a variable, setting, option or attribute of this name holds a secret."""
        words = _words(name)
        if words in self._unmasked:
            return False
        if re.search(_HARMLESS_ENDINGS, words) and not words.endswith("webhook_url"):
            return False
        return _has_word(words, _SETTING_WORDS)

    def is_secret_header(self, name: str) -> bool:
        known = self._headers.get(name)
        if known is None:
            words = _words(name)
            known = words not in self._unmasked and _has_word(words, _HEADER_WORDS)
            if len(self._headers) < 1_000:
                self._headers[name] = known
        return known

    def is_secret_file(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if _words(name) in self._unmasked:
            return False
        return re.search(_SECRET_PATH, path) is not None or self.is_secret(name)

    def learn(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_KNOWN_SECRET and len(self._known) < 1_000:
            self._known.add(secret)
            self.secrets = tuple(known.encode(errors="surrogatepass") for known in tuple(self._known))

    def setting(self, name: str, value: str) -> str:
        """The value of an environment variable or a client's setting, masked if its name says that it is secret."""
        if _words(name) in self._unmasked:
            return value
        # A flag or a number must still parse in replay, and is no secret.
        if not self.is_secret(name) or re.fullmatch(r"(?i)|true|false|yes|no|on|off|none|\d{1,3}", value):
            return self.text(value)
        self.learn(value)
        scheme = re.match(r"[a-z][\w+.-]*://", value)
        return f"{scheme[0]}masked.invalid/{MASK}" if scheme else MASK

    def text(self, text: str) -> str:
        """Mask passwords in URLs, values assigned to secret names, and secrets met before."""
        if "://" in text:
            text = re.sub(_URL_PASSWORD, self._url_password, text)
        if "=" in text or ":" in text:
            text = re.sub(_ASSIGNMENT, self._assignment, text)
        return self.known(text)

    def known(self, text: str) -> str:
        """Mask only the secrets met before."""
        for secret in tuple(self._known):
            text = text.replace(secret, MASK)
        return text

    def url(self, url: str) -> str:
        """A URL without credentials. A replayed build has masks for credentials, and must get the same result."""
        if "masked" in url:
            url = re.sub(rf"\w+://masked\.invalid/{re.escape(MASK)}", MASK, re.sub(_QUOTED_MASK, MASK, url))
        if "@" in url:
            url = re.sub(r"(?<=://)[^/?#]*@", "", url, count=1)
        place, mark, query = (self._known_quoted(url) if self._known else url).partition("?")
        return place + mark + self._query(query) if query else place + mark

    def _known_quoted(self, text: str) -> str:
        text = self.known(text)
        if "%" in text or "+" in text:
            from urllib.parse import unquote, unquote_plus

            def part(match: re.Match[str]) -> str:
                return MASK if {unquote(match[0]), unquote_plus(match[0])} & self._known else match[0]

            text = re.sub(r"[^?&=]{8,}", part, text)
        return text

    def _query(self, query: str) -> str:
        pairs = query.split("&")
        for index, pair in enumerate(pairs):
            name, _, value = pair.partition("=")
            secret = self._parameters.get(name)
            if secret is None:
                words = _words(name)
                secret = self.is_secret_header(name) or bool(
                    words not in self._unmasked and re.search(_QUERY_WORDS, words)
                )
                if len(self._parameters) < 1_000:
                    self._parameters[name] = secret
            if value and (secret or (name == "key" and len(value) >= _LONG_KEY and name not in self._unmasked)):
                pairs[index] = f"{name}={MASK}"
        return "&".join(pairs)

    def body(self, body: bytes, learn: bool = False) -> bytes:
        """A payload with its secret JSON or form fields masked, and secrets met before. All else keeps its bytes."""
        if not learn:
            # An answer that merely repeats a weak password, such as "postgres", must stay as it was.
            for secret in self.secrets:
                body = body.replace(secret, MASK.encode())
        lower = body.lower()
        if not any(map(lower.__contains__, _HINTS)):
            return body
        if re.fullmatch(_FORM, body):
            return self._query(self._known_quoted(re.sub(_QUOTED_MASK, MASK, body.decode("latin-1")))).encode("latin-1")

        def field(match: re.Match[bytes]) -> bytes:
            if not self.is_secret_header(match[2].decode()):
                return match[0]
            if learn and b"token" in match[2].lower():
                self._learn_issued(match[3].decode(errors="replace"))
            return match[1] + MASK.encode()

        return re.sub(_JSON_FIELD, field, body)

    def _learn_issued(self, token: str) -> None:
        if token not in self._known:
            self._issued.append(token)
            self.learn(token)
            if len(self._issued) > _ISSUED_SECRETS:
                self._known.discard(self._issued.pop(0))

    def mentions(self, data: bytes) -> bool:
        """Whether the bytes contain a secret met before."""
        return any(map(data.__contains__, self.secrets))

    def _url_password(self, match: re.Match[str]) -> str:
        self.learn(match[2])
        return match[1] + MASK + match[3]

    def _assignment(self, match: re.Match[str]) -> str:
        name, sign, value = match.groups()
        quote = value[0] if value[0] in "\"'" else ""
        bare = value.strip(quote) if quote else value
        if not self.is_secret(name) or bare == "null" or bare.startswith(MASK):
            # The value may hold assignments of its own, as a URL's query does.
            return name + sign + (re.sub(_ASSIGNMENT, self._assignment, value) if len(value) < 2_000 else value)
        return name + sign + quote + self.setting(name, bare) + quote

    def arguments(self, arguments: list[str]) -> list[str]:
        """A command line, with the values of options such as `--password` masked."""
        return [
            self.setting(before, word)
            if before.startswith("--") and "=" not in before and not word.startswith("-")
            else self.text(word)
            for before, word in zip(["", *arguments], arguments, strict=False)
        ]

    def data(self, data: object) -> Any:
        """JSON data, with the text under secret keys masked, and secrets met before."""
        if type(data) is str:
            return self.known(data) if self._known else data
        if type(data) is list:
            return [self.data(item) for item in data]
        if type(data) is dict:
            return {
                key: MASK if item and type(item) is str and self.is_secret_header(key) else self.data(item)
                for key, item in data.items()
            }
        return data

    def headers(self, headers: Any) -> Any:
        """Message headers as (name, value) pairs, with the values of secret ones masked."""
        pairs = []
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            if not isinstance(name, str):
                name = str(name)  # as the client does
            pairs.append((name, MASK.encode() if value and self.is_secret_header(name) else value))
        return pairs
