"""Says when the service uses a Kafka client, or a version of one, that kreplay cannot record.

Such a process may never get a ring, so the sidecar would not know of it. The tap warns, and leaves a note in the
spool. The sidecar counts the note in a metric for as long as the process holds its lock on it.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching, real, ring, settings
from ...core.real import getpid, urandom
from ..table import BY_LIBRARY

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

SUFFIX, FORMAT = ".unsupported", 1
NOTES_MOST = 64  # in a spool that no sidecar cleans up
# Module → its package's name, the first supported version, and the first version that is too new.
VERSIONS = {
    "confluent_kafka": ("confluent-kafka", (2, 0), (3, 0)),
    "aiokafka": ("aiokafka", (0, 8), (1, 0)),
    "kafka": ("kafka-python", (2, 0), (4, 0)),
}
OTHER_CLIENTS = ("afkak", "kafka3", "pyflink.datastream.connectors.kafka", "pykafka")
KAFKA_CLIENTS = {*VERSIONS, *OTHER_CLIENTS} - {"confluent_kafka"}  # those whose connections Python can see
_NOT_RECORDED = "what passes through it is not recorded"

Report = Callable[[str, str], None]  # gets the client's name, and a warning about it


def record(recorder: Recording) -> None:
    reported: set[str] = set()

    def report(client: str, warning: str) -> None:
        if client in reported:
            return
        reported.add(client)
        settings.warn(warning)
        tell_sidecar(recorder.settings, client)

    detect(recorder, report, "unsupported")


def detect(recorder: Recording, report: Report, guard_name: str) -> None:
    """Call `report` whenever the service imports or makes something unsupported."""
    for name in (*VERSIONS, *OTHER_CLIENTS):
        patching.on_import(name, partial(_check_client, recorder, report, name))
    guarded_report = partial(recorder.guard(guard_name).run, report)
    patching.on_import("confluent_kafka.cimpl", partial(_detect_share_consumers, guarded_report))


def has_seam(package: str) -> bool:
    return any(library.partition(".")[0] == package for library in BY_LIBRARY)


def is_too_old(name: str, version: str) -> bool:
    """The seams leave such a client alone, since they would change how it works."""
    return bool(version) and _major_and_minor(version) < VERSIONS[name][1]


def _check_client(recorder: Recording, report: Report, name: str, module: ModuleType) -> None:
    if recorder.code.module_file(module) or not vars(module).get("__file__"):
        return  # the service's own module or folder of that name
    version = str(vars(module).get("__version__", ""))[:40]
    if name not in VERSIONS:
        client = name.partition(".")[0]
        report(client, _warning(client, version, _NOT_RECORDED))
        return
    client, first, too_new = VERSIONS[name]
    if version and not first <= _major_and_minor(version) < too_new:
        supported = f"from {first[0]}.{first[1]} and below {too_new[0]}.{too_new[1]}"
        outcome = _NOT_RECORDED if is_too_old(name, version) else "a recording may not replay"
        problem = f"kreplay is made for versions {supported}, so {outcome}"
        report(client, _warning(client, version, problem))


def _major_and_minor(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall("[0-9]+", version)[:2])


def _warning(client: str, version: str, problem: str) -> str:
    return f"{client} {version}".strip() + f" is not supported: {problem}"


def _detect_share_consumers(report: Report, cimpl: Any) -> None:
    if (real_class := getattr(cimpl, "ShareConsumer", None)) is None:
        return
    client = "confluent-kafka ShareConsumer"

    def __init__(self: object, *arguments: Any, **keywords: Any) -> None:
        report(client, _warning(client, "", _NOT_RECORDED))
        real_class.__init__(self, *arguments, **keywords)

    attributes = {"__init__": __init__, "__module__": real_class.__module__, "__doc__": real_class.__doc__}
    cimpl.ShareConsumer = type(real_class.__name__, (real_class,), attributes)


def tell_sidecar(given: settings.Settings, client: str) -> None:
    try:
        _leave_note(given, client)
    except OSError as error:
        settings.warn(f"cannot tell the sidecar about {client}: {error.strerror}")


def _leave_note(given: settings.Settings, client: str) -> None:
    import json

    if sum(name.endswith(SUFFIX) for name in os.listdir(given.spool)) >= NOTES_MOST:
        return
    note = {"format": FORMAT, "service": given.service, "client": client}
    path = os.path.join(given.spool, f"{given.launch}-{getpid()}-{urandom(2).hex()}")
    descriptor = ring.create(path)  # never closed: its lock shows that this process is alive
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        real.write(descriptor, json.dumps(note).encode())
        os.rename(path, path + SUFFIX)
    except OSError:
        real.close(descriptor)
        os.unlink(path)
        raise
