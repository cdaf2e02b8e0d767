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
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import LocalStore

from kreplay.model import limits
from kreplay.model.errors import NotFound, Unreachable, UsageError, one_line
from kreplay.storage import encryption
from kreplay.storage.store import aws_profiles, clouds

_PART_BYTES, _PARTS_AT_ONCE = 5 * limits.MIB, 4  # S3 takes no smaller parts
_THROTTLED = re.compile(r"429 Too Many Requests|<Code>(SlowDown|ServerBusy)</Code>")
_THROTTLED_PAUSE_SECONDS = 1.0, 2.0  # at least, and at most
_CONFLICTS = 12
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class StoreUnreachable(Unreachable):
    """It is the store that failed, and not a broker or a build."""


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
    if parts.scheme not in clouds.VARIABLE_PREFIXES:
        raise UsageError(f"kreplay has no store for {parts.scheme}://", "Use s3://, gs://, az://, file:// or a path.")
    return None


class Store:
    def __init__(self, url: str, create: bool = False) -> None:
        """With `create`, a folder that is not there is made."""
        url = url.strip()
        folder = local_path(url)
        self.url = url.rstrip("/") if folder is None else str(folder.absolute())
        self._folder, self._create = folder, create
        self._clients: dict[float, Any] = {}  # by time-out
        if folder is not None and not create and not folder.is_dir():
            raise NotFound(f"there is no store at {folder}", "Name one with --store.")

    @property
    def _objects(self) -> Any:
        return self._client_for(0)

    def _client_for(self, size: int) -> Any:
        """Large objects get more time. The others do not, so that a store that has stopped answering shows soon."""
        is_large = size > limits.STORE_SMALL_OBJECT_BYTES
        seconds = limits.STORE_PART_SECONDS if is_large else limits.STORE_REQUEST_SECONDS
        if seconds not in self._clients:
            self._clients[seconds] = (
                LocalStore(self._folder, mkdir=self._create) if self._folder else clouds.connect(self.url, seconds)
            )
        return self._clients[seconds]

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            hint = "Check the path and its permissions." if self._folder else "Check the URL, endpoint and credentials."
            note = aws_profiles.unread_files_note() if self.url.startswith("s3:") and self._clients else ""
            raise StoreUnreachable(f"cannot use the store {self.url}: {_cause(error)}{note}", hint) from None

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
            self._write(key, data, "overwrite")

    def _write(self, key: str, data: bytes, mode: Any) -> None:
        """Waits out a limit on the rate of writes. obstore's own retries are over in less than GCS's one second."""
        client = self._client_for(len(data))
        for attempts_left in reversed(range(limits.STORE_THROTTLED_ATTEMPTS)):
            try:
                obstore.put(client, key, data, mode=mode, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)
                return
            except BaseError as error:
                if not attempts_left or not _THROTTLED.search(str(error)):
                    raise
            time.sleep(random.uniform(*_THROTTLED_PAUSE_SECONDS))

    def put_once(self, key: str, data: bytes) -> bytes:
        """Write unless the key is taken; return what it holds now."""
        stored = encryption.encrypt(data)
        for _ in self._attempts(key):
            with self._as_unreachable():
                try:
                    self._write(key, stored, "create")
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
                    self._write(key, data, "overwrite" if self._folder else unchanged)
                    return
                except (AlreadyExistsError, PreconditionError):
                    pass

    def _attempts(self, key: str) -> Iterator[None]:
        for attempt in range(_CONFLICTS):
            time.sleep(random.uniform(0, 0.05 * attempt))
            yield
        raise StoreUnreachable(f"cannot write {self.uri(key)}: other writes keep getting in between", "Try again.")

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
            if self._folder is not None or meta["size"] <= limits.STORE_SMALL_OBJECT_BYTES:
                return bytes(found.bytes()), meta
            del found  # closes its connection
            return self._read_in_parts(key, meta), meta

    def _read_in_parts(self, key: str, meta: Any) -> bytes:
        """A time-out covers a whole request, so each part is one. It fails if the object is replaced meanwhile."""
        client, size = self._client_for(meta["size"]), meta["size"]
        unchanged = {"if_match": meta["e_tag"]} if meta["e_tag"] else {}

        def read(start: int) -> Any:
            options: Any = {"range": (start, min(start + _PART_BYTES, size)), **unchanged}
            return obstore.get(client, key, options=options).bytes()

        return b"".join(in_parallel(read, range(0, size, _PART_BYTES), threads=_PARTS_AT_ONCE))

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
    if denied := re.search(r"lacked the necessary privileges to complete for path (\S+):", text):
        return one_line(f"it denies access to {denied[1]}")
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
