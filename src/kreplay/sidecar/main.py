"""The sidecar's main loop: finds the rings in the spool, drains each in turn, and cleans up after them."""

import fcntl
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from kreplay.infra import metrics as table
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import NotReplayable, Unreachable, UsageError
from kreplay.notify import notifier
from kreplay.privacy.settings import Redactor, RulesRedactor, mark_spool
from kreplay.sidecar import rings
from kreplay.sidecar.archive.archiver import Archiver
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.faults import TapFaults
from kreplay.sidecar.mirror import Mirror
from kreplay.sidecar.outbox import FAILURE, Outbox
from kreplay.sidecar.run import Run
from kreplay.sidecar.sender import OutboxSender
from kreplay.sidecar.spill import SpillingJournal
from kreplay.sidecar.unsupported import UnsupportedClients
from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store.container import Damaged
from kreplay.storage.store.objects import Store
from kreplay.tap.core import ring, wire
from kreplay.tap.core.failures import KINDS

_BUSY_SECONDS, _IDLE_SECONDS = 0.02, 0.15
_MEASURE_SECONDS = 0.5
_SWEEP_SECONDS = 30.0
_SHUTDOWN_SECONDS = 10.0
_ARCHIVE_SHUTDOWN_SECONDS = 40.0
_WEBHOOK_SHUTDOWN_SECONDS = 3.0
_REMEMBERED_ENDS = 32


class Sidecar:
    def __init__(
        self,
        spool: Path,
        store: Store,
        redis: RedisJournal | None = None,
        redact: Redactor | None = None,
        archive: ArchiveSettings | None = None,
        notices: notifier.NoticeSettings | None = None,
    ) -> None:
        self._spool = spool
        self.metrics = Metrics("sidecar")
        try:
            source = self._claim_spool()
            mark_spool(spool, redact is not None)
            self._outbox = Outbox(spool / "outbox", self.metrics)
            self.archiver = Archiver(spool / "archive", store, archive, self.metrics, redact) if archive else None
            if archive is None:  # what an earlier sidecar left would take room for ever
                shutil.rmtree(spool / "archive", ignore_errors=True)
        except OSError as error:
            raise UsageError(f"cannot use the spool {spool}: {error.strerror}", "Check --spool.") from None
        self._journal = SpillingJournal(spool / "journal")
        self._ends = LocalJournal(spool / "ended") if redis else None
        self._mirror = Mirror(self._journal, redis, self.metrics, redact)
        self.sender = OutboxSender(self._outbox, store, source, self.metrics, redact)
        self._notifier = notifier.Notifier(notices, store, self.metrics, source, spool / "outbox") if notices else None
        if self._notifier:
            self.sender.on_new_incident = self._notifier.new_incident
        notifier.export_metrics(self.metrics)
        if isinstance(redact, RulesRedactor):
            self.metrics.of(table.UNMATCHED_RULES).set_function(lambda: len(redact.unmatched))
        self._unsupported = UnsupportedClients(spool, self.metrics)
        self._faults = TapFaults(self.metrics)
        self._runs: dict[Path, Run] = {}
        self._refused: set[Path] = set()
        self._unfollowed: dict[Path, rings.RingReader] = {}  # open, but damaged, ended or not yet taken over
        self._services: set[str] = set()
        self._disk = Outage("a file in the spool")
        self._measured_at = self._swept_at = 0.0
        for metric, outcomes in ((table.UPLOADS, "stored failed refused"), (table.TRIGGERS, "sent failed")):
            for outcome in outcomes.split():
                self.metrics.of(metric, outcome)

    def _claim_spool(self) -> str:
        """Take the spool's lock, and return the name under which its sidecars count incidents."""
        self._spool.mkdir(0o770, parents=True, exist_ok=True)
        self._lock = os.open(self._spool / ring.SIDECAR_LOCK, os.O_RDWR | os.O_CREAT, 0o664)
        for attempts_left in range(5, -1, -1):  # a tap that checks for a sidecar takes the lock for an instant
            try:
                fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except OSError:
                if not attempts_left:
                    raise UsageError(f"another sidecar is draining {self._spool}", "Give each its own spool.") from None
                time.sleep(0.05)
        source = os.pread(self._lock, 16, 0)
        if len(source) != 16 or not source.isalnum():
            source = os.urandom(8).hex().encode()
            with suppress(OSError):  # a full disk is no reason not to drain
                os.pwrite(self._lock, source, 0)
        return source.decode()

    def expect(self, service: str) -> None:
        """Export a service's metrics from zero, so that Prometheus sees its first incident as an increase."""
        if service not in self._services:
            self._services.add(service)
            for metric in (table.RUNS, table.MESSAGES, table.BYTES, table.DROPPED, table.GAPS, table.SNAPSHOTS):
                self.metrics.of(metric, service)
            for kind in KINDS:
                self.metrics.of(table.FAILURES, service, kind)
                self.metrics.of(table.INCIDENTS, service, kind)
            if self.archiver:
                self.archiver.expect(service)

    def take_over(self) -> None:
        """Cleans up after an earlier sidecar, and tells Redis again which runs ended, so that none counts as lost."""
        with suppress(Unreachable):
            for info in self._journal.runs():
                if not (self._spool / (info.run + ring.SUFFIX)).exists():
                    self._journal.remove(info.run)
            for info in self._ends.runs() if self._ends else ():
                self._mirror.appended(info, [], None)
                self._mirror.ended(info)
        if self.archiver:
            self.archiver.end_all_but({Path(path).stem for path in ring.rings_in(str(self._spool))})

    def serve(self, stop: threading.Event, linger_seconds: float = 0) -> None:
        """Runs until `stop` is set. Then waits up to `linger_seconds` for the runs to end, and drains once more."""
        self._mirror.start()
        self.sender.start()
        if self._notifier:
            self._notifier.start()
        self.take_over()
        if self.archiver:
            self.archiver.start(lambda: bool(self._outbox.waiting(FAILURE)))
        while not stop.wait(self.tick()):
            pass
        deadline = time.monotonic() + linger_seconds
        self.tick()
        while any(time.monotonic() < deadline or not run.ring.is_alive() for run in self._runs.values()):
            if time.monotonic() > deadline + _SHUTDOWN_SECONDS:
                break
            time.sleep(self.tick())
        for run in self._runs.values():
            if run.process is not None:
                self._mirror.ended(run.info)
        self.sender.finish(_SHUTDOWN_SECONDS)
        self._mirror.finish(2)
        if self._notifier:
            self._notifier.finish(_WEBHOOK_SHUTDOWN_SECONDS)
        if self.archiver:
            self.archiver.finish(_ARCHIVE_SHUTDOWN_SECONDS)

    def tick(self) -> float:
        """One round over the spool. Returns how many seconds to sleep before the next."""
        paths = set(map(Path, ring.rings_in(str(self._spool))))
        self._refused &= paths
        trouble = ""
        for path in sorted((paths | self._runs.keys()) - self._refused):
            try:
                self._follow(path)
            except (Unreachable, OSError) as error:  # the ring holds the records meanwhile
                trouble = f"{path.name}: {getattr(error, 'strerror', None) or error}"
            except (rings.BadRing, NotReplayable, Damaged, wire.WireError) as error:
                log.error("ignoring a damaged ring", ring=path.name, cause=str(error))
                self._refused.add(path)
                self._stop_following(path)
        if trouble:
            self._disk.note(trouble)
        else:
            self._disk.over()
        self._outbox.has_saved_failures()  # retries the writes that a full disk refused
        if time.monotonic() - self._measured_at > _MEASURE_SECONDS:
            self._measure()
        self._sweep()
        fullest = max((run.fill for run in self._runs.values()), default=0)
        return 0 if fullest > 0.25 else _BUSY_SECONDS if fullest > 0.01 else _IDLE_SECONDS

    def _follow(self, path: Path) -> None:
        if path not in self._runs:
            reader = self._unfollowed.get(path) or self._unfollowed.setdefault(path, rings.RingReader(path))
            self._runs[path] = Run(reader, self._journal, self._outbox, self.metrics, self._faults)
            del self._unfollowed[path]
            log.info("following a run", run=path.stem)
            if self._runs[path].process is not None:
                self._mirror.appended(self._runs[path].info, [], None)
                # The last sidecar may have been killed between the journal and the backlog, or may not have archived.
                if self.archiver and (window := self._journal.read(path.stem)):
                    self.archiver.appended(window.info, sorted(window.entries, key=lambda entry: entry.number))
        run = self._runs[path]
        over = run.drain(self)
        if run.process is not None:
            self.expect(run.process.service)
        if over:
            log.info("the run has ended", run=run.id)
            if run.process is not None:
                self._remember_end(run.info)
            rings.remove(path)
            self._stop_following(path)

    def appended(self, info: RunInfo, entries: list[Entry], first_kept: int | None) -> None:
        """Implements `run.Listener`."""
        self._mirror.appended(info, entries, first_kept)
        if self.archiver:
            self.archiver.appended(info, entries)

    def _remember_end(self, info: RunInfo) -> None:
        if self._ends is not None:
            with suppress(Unreachable):
                self._ends.describe(info)
                for old in sorted(self._ends.runs(), key=lambda it: it.heartbeat)[:-_REMEMBERED_ENDS]:
                    self._ends.remove(old.run)

    def _stop_following(self, path: Path) -> None:
        if (run := self._runs.pop(path, None)) is not None:
            if run.process is not None:
                self._mirror.ended(run.info)
            if self.archiver:
                fields = run.ring.fields
                position = max(run.index.position, min(run.ring.tail(ring.STEPS), 1 << 62))
                messages, is_full = min(fields[ring.MESSAGES], 1 << 62), fields[ring.STEPS + ring.GAP] > 0
                self.archiver.ended(run.id, position, messages, is_full)
            self._unfollowed[path] = run.ring
            self._journal.remove(run.id)

    def _sweep(self) -> None:
        """Removes a damaged ring once its process has ended. A crash loop would otherwise fill the disk."""
        for path, reader in list(self._unfollowed.items()):
            if not path.exists() or (path in self._refused and not reader.is_alive()):
                self._unfollowed.pop(path).close()
                self._journal.remove(path.stem)
                with suppress(OSError):
                    rings.remove(path)
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            rings.remove_orphans(self._spool)

    def _measure(self) -> None:
        self._measured_at, now = time.monotonic(), time.time()
        self._unsupported.measure()
        for service in self._services:
            runs = [run for run in self._runs.values() if run.process and run.process.service == service]
            figures = {
                table.RUNS: len(runs),
                table.RING_FILL: max((run.fill for run in runs), default=0),
                table.WINDOW_BYTES: sum(run.index.bytes for run in runs),
                table.WINDOW_SECONDS: min((now - (run.index.oldest_time or now) for run in runs), default=0),
                table.WINDOW_MESSAGES: min(
                    (it.index.messages(it.ring.fields[ring.MESSAGES]) for it in runs), default=0
                ),
            }
            for metric, figure in figures.items():
                self.metrics.of(metric, service).set(figure)
