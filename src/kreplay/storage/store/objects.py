"""An object store by URL: S3, GCS, Azure or a folder. Credentials come from each cloud's usual variables.

When there are encryption keys, every object is encrypted on its way in: tallies and results quote fixtures.
"""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import LocalStore, from_url

from kreplay.model.errors import NotFound, Unreachable, UsageError, one_line
from kreplay.storage import encryption

_CLOUDS = ("s3", "gs", "az")
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
_CONFLICTS = 12
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Listed(NamedTuple):
    key: str
    size: int
    modified: float


def local_path(url: str) -> Path | None:
    """The path that a URL names, or None for one in a cloud."""
    if "://" not in url:
        return Path(url).expanduser()
    parts = urlsplit(url)
    if parts.scheme == "file":
        return Path(unquote(parts.path if parts.netloc in ("", "localhost") else parts.netloc + parts.path))
    if parts.scheme not in _CLOUDS:
        raise UsageError(f"kreplay has no store for {parts.scheme}://", "Use s3://, gs://, az://, file:// or a path.")
    return None


class Store:
    def __init__(self, url: str, create: bool = False) -> None:
        """With `create`, a folder that is not there is made."""
        url = url.strip()
        folder = local_path(url)
        self.url = url.rstrip("/") if folder is None else str(folder.absolute())
        self._folder, self._create = folder, create
        self._opened: Any = None
        if folder is not None and not create and not folder.is_dir():
            raise NotFound(f"there is no store at {folder}", "Name one with --store.")

    @property
    def _objects(self) -> Any:
        if self._opened is None and self._folder is not None:
            self._opened = LocalStore(self._folder, mkdir=self._create)
        elif self._opened is None:
            endpoints = (value for name, value in os.environ.items() if "ENDPOINT" in name)
            options: Any = {"connect_timeout": "3s"}
            if any(endpoint.startswith("http://") for endpoint in endpoints):
                options["allow_http"] = True
            self._opened = from_url(self.url, client_options=options, retry_config=_RETRIES)
        return self._opened

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            hint = "Check the path and its permissions." if self._folder else "Check the URL, endpoint and credentials."
            raise Unreachable(f"cannot use the store {self.url}: {_cause(error)}", hint) from None

    def uri(self, key: str) -> str:
        return f"{self.url}/{key}"

    def check(self) -> None:
        """Raises Unreachable unless the store answers."""
        with self._as_unreachable():
            next(iter(obstore.list(self._objects, "incidents/", chunk_size=1)), None)
            if self._folder is not None and self._create and not os.access(self._folder, os.W_OK):
                raise OSError("it is not writable")

    def put(self, key: str, data: bytes) -> None:
        data = encryption.encrypt(data)
        with self._as_unreachable():
            obstore.put(self._objects, key, data)

    def put_once(self, key: str, data: bytes) -> bytes:
        """Write unless the key is taken; return what it holds now."""
        stored = encryption.encrypt(data)
        for _ in self._attempts(key):
            with self._as_unreachable():
                try:
                    obstore.put(self._objects, key, stored, mode="create")
                    return data
                except (AlreadyExistsError, PreconditionError):
                    pass
            # S3 answers 412 when the key is taken, but 409 when another write is under way, which may yet fail.
            if (earlier := self.get(key)) is not None:
                break
        assert earlier is not None
        return earlier

    def update(self, key: str, change: Callable[[bytes], bytes]) -> None:
        """Rewrite an object, if there is one. In a cloud, a write that comes in between is not lost."""
        for _ in self._attempts(key):
            if (found := self._fetch(key)) is None:
                return
            data = encryption.encrypt(change(encryption.decrypt(found[0], self.uri(key))))
            unchanged: Any = {name: found[1][name] for name in ("e_tag", "version") if found[1][name]}
            with self._as_unreachable():
                try:
                    obstore.put(self._objects, key, data, mode="overwrite" if self._folder else unchanged)
                    return
                except (AlreadyExistsError, PreconditionError):
                    pass

    def _attempts(self, key: str) -> Iterator[None]:
        for attempt in range(_CONFLICTS):
            time.sleep(random.uniform(0, 0.05 * attempt))
            yield
        raise Unreachable(f"cannot write {self.uri(key)}: other writes keep getting in between", "Try again.")

    def get(self, key: str, most_bytes: int | None = None) -> bytes | None:
        """None when there is no such object. Past `most_bytes`, raises OverflowError with the size."""
        found = self._fetch(key, most_bytes)
        return None if found is None else encryption.decrypt(found[0], self.uri(key))

    def _fetch(self, key: str, most_bytes: int | None = None) -> tuple[bytes, Any] | None:
        with self._as_unreachable():
            try:
                found = obstore.get(self._objects, key)
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None
            meta = found.meta
            if most_bytes is not None and meta["size"] > most_bytes + encryption.OVERHEAD_BYTES:
                raise OverflowError(meta["size"])
            return bytes(found.bytes()), meta

    def size(self, key: str) -> int | None:
        """The bytes of an object as stored, or None if there is no such object."""
        with self._as_unreachable():
            try:
                return obstore.head(self._objects, key)["size"]
            except FileNotFoundError:
                return None

    def key_id(self, key: str) -> str | None:
        """The id of the encryption key that an object was written with, or None."""
        found = self._fetch(key)
        return found and encryption.key_id(found[0])

    def delete(self, key: str) -> None:
        with self._as_unreachable(), suppress(FileNotFoundError):
            obstore.delete(self._objects, key)

    def listing(self, folder: str) -> list[Listed]:
        with self._as_unreachable():
            entries = (entry for page in obstore.list(self._objects, folder, chunk_size=1000) for entry in page)
            return sorted(Listed(it["path"], it["size"], it["last_modified"].timestamp()) for it in entries)

    def folders(self, folder: str) -> list[str]:
        """The folders directly inside one, each with a slash at its end."""
        with self._as_unreachable():
            return sorted(f"{name}/" for name in obstore.list_with_delimiter(self._objects, folder)["common_prefixes"])

    def remove_folder_if_empty(self, folder: str) -> None:
        """In a cloud, a folder goes with its last object anyway."""
        if self._folder is not None:
            with suppress(OSError):
                (self._folder / folder).rmdir()

    def keys(self, folder: str) -> list[str]:
        return [listed.key for listed in self.listing(folder)]


def _cause(error: Exception) -> str:
    """Finds the cause in obstore's error text, which begins with the request and its timing."""
    text = str(error).partition("\n\nDebug source")[0]
    if said := re.search(r"<Code>(\w+)</Code>\s*<Message>([^<]*)", text):
        return one_line(f"{said[1]}: {said[2].rstrip('.')}")
    if root := re.search(r'kind: \w+,\s*message: "([^"]+)"|(TimedOut)', str(error)):
        return one_line(root[1] or "it does not answer in time")
    return one_line(text)


def in_parallel(
    work: Callable[[_Item], _Result],
    items: Sequence[_Item],
    progress: Callable[[int, int], None] = lambda done, total: None,
    threads: int = 16,
) -> list[_Result]:
    """Maps `work` over `items` in threads, for many small requests. The first error cancels the rest."""
    results = []
    with ThreadPoolExecutor(threads) as pool:
        for result in pool.map(work, items):
            results.append(result)
            progress(len(results), len(items))
    return results
