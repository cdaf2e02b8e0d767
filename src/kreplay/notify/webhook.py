"""Posts a notice to a webhook. Whoever has the URL can post too, so no error or log line has any part of it."""

import base64
import hashlib
import http.client
import os
import re
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kreplay.infra.files import read_text
from kreplay.model import limits
from kreplay.model.errors import KreplayError, UsageError
from kreplay.model.text import encode_json
from kreplay.notify import slack
from kreplay.notify.notices import Notice

URL_VARIABLE = "KREPLAY_WEBHOOK_URL"
FORMATS = ("json", "slack")
_URL = re.compile(r"https?://[!#-;=?-~]+", re.IGNORECASE)  # printable ASCII, without a space or any of "<>
_WORTH_RETRYING = (408, 429)  # and every 5xx


class NotDelivered(Exception):
    def __init__(self, cause: str, is_final: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.is_final, self.retry_after = is_final, retry_after


def checked_url(text: str, what: str) -> str:
    """Raises UsageError, which does not quote the text."""
    url = text.strip().strip("'\"")
    try:
        if _URL.fullmatch(url) and len(url) <= limits.WEBHOOK_URL_CHARACTERS:
            parts = urlsplit(url)
            if parts.hostname and parts.port != 0:
                return url
    except ValueError:
        pass
    raise UsageError(f"{what} is not a URL", "Give one URL that starts with https:// or http://, and nothing else.")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET that has no body, and call that a success."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    format: str = "json"

    @staticmethod
    def is_configured(file: Path | None) -> bool:
        return file is not None or bool(os.environ.get(URL_VARIABLE, "").strip())

    @classmethod
    def load(cls, file: Path | None, format: str) -> "Webhook":
        """From the file, or else from the variable. No option takes the URL itself, since `ps` would show it."""
        if file is None:
            return cls(checked_url(os.environ.get(URL_VARIABLE, ""), URL_VARIABLE), format)
        try:
            text = read_text(file)
        except KreplayError:
            if not str(file).lower().startswith(("http:", "https:")):
                raise
            raise UsageError("--webhook-file is a URL", f"Put the URL in a file, or in {URL_VARIABLE}.") from None
        lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        return cls(checked_url("\n".join(lines), f"the text in {file}"), format)

    @property
    def name(self) -> str:
        """Tells one webhook from another, without giving its URL away."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]

    def post(self, notice: Notice) -> None:
        """One attempt. Raises NotDelivered."""
        body = encode_json(slack.message(notice) if self.format == "slack" else notice)
        headers = {"Content-Type": "application/json", "User-Agent": "kreplay", "Idempotency-Key": notice.id}
        parts = urlsplit(self.url)
        login, _, host = parts.netloc.rpartition("@")
        if login:
            headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        request = urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=limits.WEBHOOK_REQUEST_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            is_final = error.code < 500 and error.code not in _WORTH_RETRYING
            seconds = re.fullmatch(r"[0-9]{1,9}", error.headers.get("Retry-After", "").strip())
            raise NotDelivered(f"it answered {error.code}", is_final, int(seconds[0]) if seconds else 0) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NotDelivered(_cause(getattr(error, "reason", error))) from None


def _cause(error: object) -> str:
    """An error's own message may name the host, or quote the URL."""
    is_from_the_system = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
    return (is_from_the_system and getattr(error, "strerror", None)) or type(error).__name__
