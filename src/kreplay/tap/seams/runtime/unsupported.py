"""Kafka clients that no seam records. Such a process gets no ring, so without this nobody would hear of it.

Each gets a warning, and a note in the spool that the sidecar counts for as long as the process holds its lock.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core import patching, ring, settings
from ...core.real import getpid, urandom
from ..table import BY_LIBRARY

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

SUFFIX, FORMAT = ".unsupported", 1
NOTES_MOST = 64  # in a spool that no sidecar sweeps
# Module → its package's name, the first version that its seam is made for, and the first that it is not.
VERSIONS = {
    "confluent_kafka": ("confluent-kafka", (2, 3), (3, 0)),
    "aiokafka": ("aiokafka", (0, 12), (1, 0)),
    "kafka": ("kafka-python", (2, 2), (4, 0)),
}
OTHER_CLIENTS = ("afkak", "faust", "kafka3", "pyflink.datastream.connectors.kafka", "pykafka")
listeners: list[Callable[[str], None]] = []  # each hears every warning


def has_seam(package: str) -> bool:
    return any(library.partition(".")[0] == package for library in BY_LIBRARY)


def _release(version: str) -> tuple[int, ...]:
    numbers = (part[: len(part) - len(part.lstrip("0123456789"))] for part in version.lstrip("v").split(".")[:2])
    return tuple(int(number or 0) for number in numbers)


def record(recorder: Recording) -> None:
    reported: set[str] = set()

    def report(client: str, version: str, problem: str) -> None:
        if client not in reported:
            reported.add(client)
            warning = f"{client} {version}".strip() + f" is not supported: {problem}"
            settings.warn(warning)
            for listener in listeners:
                listener(warning)
            try:
                _leave_note(recorder, client)
            except OSError as error:
                settings.warn(f"the sidecar will not hear of that: {error.strerror}")

    unrecorded = "what passes through it is not recorded"

    def examine(name: str, module: Any) -> None:
        if recorder.code.module_file(module) or not vars(module).get("__file__"):
            return  # the service's own module or folder of that name
        version = str(vars(module).get("__version__", ""))[:40]
        client, first, past = VERSIONS.get(name, (name.partition(".")[0], (0, 0), (0, 0)))
        if name not in VERSIONS or not has_seam(name):
            report(client, version, unrecorded)
        elif version and not first <= _release(version) < past:
            span = f"from {first[0]}.{first[1]} and below {past[0]}.{past[1]}"
            report(client, version, f"kreplay is made for versions {span}, so a recording may not replay")

    def watch_share_consumer(cimpl: Any) -> None:
        if (real := getattr(cimpl, "ShareConsumer", None)) is None:
            return

        def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
            report("confluent-kafka ShareConsumer", "", unrecorded)
            real.__init__(self, *arguments, **keywords)

        facts = {"__init__": __init__, "__module__": real.__module__, "__doc__": real.__doc__}
        cimpl.ShareConsumer = type(real.__name__, (real,), facts)

    for name in (*VERSIONS, *OTHER_CLIENTS):
        patching.on_import(name, partial(examine, name))
    patching.on_import("confluent_kafka.cimpl", watch_share_consumer)


def _leave_note(recorder: Recording, client: str) -> None:
    import json

    given = recorder.settings
    if sum(name.endswith(SUFFIX) for name in os.listdir(given.spool)) >= NOTES_MOST:
        return
    note = {"format": FORMAT, "service": given.service, "client": client}
    path = os.path.join(given.spool, f"{given.launch}-{getpid()}-{urandom(2).hex()}")
    descriptor = ring.create(path)  # never closed: the lock says that this process lives
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.write(descriptor, json.dumps(note).encode())
        os.rename(path, path + SUFFIX)
    except OSError:
        os.close(descriptor)
        os.unlink(path)
        raise
