"""Delivers notices on a thread of its own, so that no webhook can hold up a fixture or a replay."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import msgspec

from kreplay.infra import metrics as table
from kreplay.infra.files import write_atomically
from kreplay.infra.logs import log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import KreplayError, Unreachable
from kreplay.model.fixture import Fixture
from kreplay.model.text import encode_json
from kreplay.notify import notices
from kreplay.notify.claims import Claims, Turn
from kreplay.notify.notices import Event, Notice
from kreplay.notify.webhook import NotDelivered, Webhook
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2.0, 60.0
_WAIT_FOR_ANOTHER_SECONDS = 15.0
_ROUND_SECONDS = 0.5
_SUFFIX = ".notice"


@dataclass(frozen=True)
class NoticeSettings:
    load_webhook: Callable[[], Webhook]  # called for each attempt, so that a changed file takes effect
    studio_url: str | None = None


@dataclass
class _Waiting:
    notice: Notice
    due: float = 0.0  # on the monotonic clock
    failed_attempts: int = 0
    is_posted: bool = False  # and has yet to be marked as sent


def export_metrics(metrics: Metrics) -> None:
    """From zero, so that Prometheus sees the first failure as an increase."""
    for event in get_args(Event):
        for outcome in ("sent", "retried", "failed"):
            metrics.of(table.WEBHOOKS, event, outcome)


class Notifier:
    def __init__(
        self, settings: NoticeSettings, store: Store, metrics: Metrics, name: str, folder: Path | None = None
    ) -> None:
        """With `folder`, waiting notices survive a restart. `name` should then stay the same too."""
        self._settings, self._store, self._metrics = settings, store, metrics
        self._name, self._folder = name, folder
        self._waiting: dict[str, _Waiting] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name="webhook", daemon=True)
        for path in folder.glob(f"[!.]*{_SUFFIX}") if folder else ():
            try:
                self._waiting[path.stem] = _Waiting(msgspec.json.decode(path.read_bytes(), type=Notice))
            except (OSError, msgspec.MsgspecError):
                log.warning("ignoring a damaged notice", file=path.name)

    def new_incident(self, fixture: Fixture) -> None:
        """Returns at once."""
        self._add(notices.of_incident(fixture, self._settings.studio_url))

    def new_result(self, result: dict[str, Any], fixture_id: str) -> None:
        """Returns at once."""
        self._add(notices.of_result(result, fixture_id, self._settings.studio_url))

    def _add(self, notice: Notice) -> None:
        # A new worker group starts from the earliest trigger, and must not announce the topic's whole history.
        if notice.id in self._waiting or notice.time < iso_time(time.time() - limits.WEBHOOK_NEWS_SECONDS):
            return
        if len(self._waiting) >= limits.WEBHOOK_WAITING:
            self._report_failure(notice, "too many notices are waiting")
            return
        if self._folder is not None:
            with suppress(OSError):  # on a full disk it waits in memory alone
                write_atomically(self._folder / (notice.id + _SUFFIX), encode_json(notice))
        self._waiting[notice.id] = _Waiting(notice)

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def start(self) -> None:
        self._thread.start()

    def finish(self, seconds: float) -> None:
        """Makes one last attempt at each notice, for at most `seconds`."""
        self._stopping.set()
        self._thread.join(seconds)

    def _repeat(self) -> None:
        while not self._stopping.wait(_ROUND_SECONDS):
            self.deliver()
        self.deliver(everything=True)

    def deliver(self, everything: bool = False) -> None:
        """One attempt at each notice that is due, the oldest first. Never raises."""
        for name, waiting in self._waiting.copy().items():
            if everything or waiting.due <= time.monotonic():
                pause = self._attempt_or_give_up(waiting)
                if pause is not None:
                    waiting.due = time.monotonic() + pause
                    continue
                self._remove_file(waiting.notice)
                del self._waiting[name]

    def _remove_file(self, notice: Notice) -> None:
        if self._folder is not None:
            with suppress(OSError):
                (self._folder / (notice.id + _SUFFIX)).unlink()

    def _attempt_or_give_up(self, waiting: _Waiting) -> float | None:
        """Returns the seconds until the next attempt, or None if there will be none."""
        try:
            return None if self._attempt(waiting) else _WAIT_FOR_ANOTHER_SECONDS
        except NotDelivered as error:
            failure = error
        except KreplayError as error:
            failure = NotDelivered(error.message)
        except Exception as error:  # the thread must survive
            failure = NotDelivered(type(error).__name__, is_final=True)
        waiting.failed_attempts += 1
        is_last = failure.is_final or waiting.failed_attempts >= limits.WEBHOOK_ATTEMPTS
        if waiting.is_posted:
            log.warning(
                "a notice was sent, but the store does not say so", notice=waiting.notice.id, cause=str(failure)
            )
        elif is_last:
            self._report_failure(waiting.notice, str(failure))
        else:
            self._metrics.of(table.WEBHOOKS, waiting.notice.event, "retried").inc()
            log.warning("a notice was not delivered; trying again", notice=waiting.notice.id, cause=str(failure))
        backoff = _FIRST_PAUSE_SECONDS * 3 ** (waiting.failed_attempts - 1)
        return None if is_last else min(max(backoff, failure.retry_after), _LONGEST_PAUSE_SECONDS)

    def _attempt(self, waiting: _Waiting) -> bool:
        """Returns False while another process holds the claim."""
        notice, webhook = waiting.notice, self._settings.load_webhook()
        claims = Claims(self._store, notice, webhook.name, self._name)
        if not waiting.is_posted:
            turn = self._turn(claims, is_last_attempt=waiting.failed_attempts + 1 >= limits.WEBHOOK_ATTEMPTS)
            if turn is Turn.NONE_LEFT:
                raise NotDelivered("every claim on it has run out", is_final=True)
            if turn is not Turn.OURS:
                return turn is Turn.SENT
            webhook.post(notice)
            waiting.is_posted = True
            self._remove_file(notice)
            self._metrics.of(table.WEBHOOKS, notice.event, "sent").inc()
            log.info("told the webhook", notice=notice.id)
        claims.mark_sent()
        return True

    def _turn(self, claims: Claims, is_last_attempt: bool) -> Turn:
        try:
            return claims.take_turn()
        except Unreachable:
            if is_last_attempt:  # to hear of an incident twice is better than never
                return Turn.OURS
            raise

    def _report_failure(self, notice: Notice, cause: str) -> None:
        self._metrics.of(table.WEBHOOKS, notice.event, "failed").inc()
        log.error("giving up on a notice to the webhook", notice=notice.id, cause=cause)
