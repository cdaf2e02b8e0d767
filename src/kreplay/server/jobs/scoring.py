"""Gives an execution its scorecard, and finds the baseline to compare that with."""

import functools
from typing import Any

import msgspec

from kreplay.diff.diff import formats_for
from kreplay.model import drift, scorecards
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import JobSpec, identify
from kreplay.model.records import Output
from kreplay.model.scorecards import LATEST, PRIMARY, Scorecard
from kreplay.model.trace import Trace
from kreplay.replay.builds import Build
from kreplay.server.jobs.store import Answer, JobStore, now
from kreplay.storage.store.incidents import iso_time


def score(ledger: JobStore, charter: JobSpec, fixture: Fixture, build: Build, trace: Trace) -> Answer:
    """A result's `scorecard` and `drift`."""
    own, wanted = charter.configuration.metrics, charter.configuration.compare_to
    formats = functools.cache(lambda: formats_for(fixture, build))

    @functools.cache
    def decode(output: Output) -> Any:
        return formats().decode(output.value or b"", {it.name: it.value for it in output.headers or ()}).data

    # What stopped short for want of a recorded answer has not been measured on the same steps.
    reach = "whole" if trace.incomplete is None else trace.last_step

    def basis(reach: object) -> str:
        return identify(fixture.id, charter.configuration.evaluator, sorted(own, key=lambda it: it.name), reach)

    figures = scorecards.of_trace(fixture, trace, own, decode)
    card = Scorecard(fixture.id, charter.replay_id, charter.scorecard, build.name, now(), basis(reach), figures)
    if wanted == PRIMARY:
        recorded = scorecards.of_recording(fixture, own, decode)
        known = [Scorecard(fixture.id, None, PRIMARY, None, iso_time(fixture.header.time), basis("whole"), recorded)]
    else:
        known = [it for it in ledger.scorecards(fixture.id) if wanted in (LATEST, (it.name or "").lower())]
    if baseline := next((it for it in known if it.basis == card.basis), None):
        moved = drift.compare(wanted, baseline, card, own)
    elif known:
        why = "it has other metrics or another evaluator, or one of the two replays is incomplete"
        moved = drift.no_baseline(wanted, f"No compatible baseline: {why}.")
    else:
        which = "earlier scorecard" if wanted == LATEST else f"scorecard named {wanted}"
        moved = drift.no_baseline(wanted, f"No compatible baseline: this fixture has no {which}.")
    return {"scorecard": msgspec.to_builtins(card), "drift": msgspec.to_builtins(moved)}
