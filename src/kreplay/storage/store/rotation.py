"""Encrypts a store's objects again, with the key that is now first."""

from collections import Counter
from collections.abc import Callable

from kreplay.model.errors import NotFound, UsageError
from kreplay.storage import encryption
from kreplay.storage.store.objects import Store, in_parallel

FOLDERS = ("fixtures/", "incidents/", "results/", "replays/", "audit/", "builds/", "archive/", "segments/", "shadows/")
_SUFFIXES = (".json", ".kreplay", ".index", ".messages")
PLAIN = "(none)"


def rekey(store: Store, dry_run: bool, progress: Callable[[int, int], None]) -> tuple[str, Counter[str]]:
    """The current key's id, and how many objects each key had before."""
    if (current := encryption.check()) is None:
        raise UsageError("there is no key to encrypt with", f"Set {encryption.KEYS_FILE} or {encryption.KEYS}.")

    def examine(key: str) -> str:
        store.get(key)  # it must decrypt: another key under the same id would split the store
        return store.key_id(key) or PLAIN

    keys = [key for folder in FOLDERS for key in store.keys(folder) if key.endswith(_SUFFIXES)]
    if not keys:
        raise NotFound(f"there is nothing of kreplay's in {store.url}", "Name the store as the sidecar's --store does.")
    before = in_parallel(examine, keys, progress, threads=4)
    outdated = [key for key, key_id in zip(keys, before, strict=True) if key_id != current and not dry_run]
    in_parallel(lambda key: store.update(key, lambda data: data), outdated, progress, threads=4)
    return current, Counter(before)
