"""Measures a job's scorecard, finds the baseline scorecard, and works out the drift between the two."""

import functools
from typing import Any

import msgspec

from kreplay.diff.analysis import formats_for
from kreplay.model import drift, scorecards
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import JobSpec, digest_of
from kreplay.model.records import Output
from kreplay.model.scorecards import LATEST, PRIMARY, Scorecard
from kreplay.model.trace import Trace
from kreplay.replay.builds import Build
from kreplay.server.jobs.store import JobStore, JsonObject, now
from kreplay.storage.store.incidents import iso_time


def score(job_store: JobStore, spec: JobSpec, fixture: Fixture, build: Build, trace: Trace) -> JsonObject:
    """Returns the result's fields `scorecard` and `drift`."""
    own_metrics, compare_to = spec.configuration.metrics, spec.configuration.compare_to
    formats = functools.cache(lambda: formats_for(fixture, build))

    @functools.cache
    def decode(output: Output) -> Any:
        return (
            formats().decode(output.value or b"", {header.name: header.value for header in output.headers or ()}).data
        )

    # Two scorecards are comparable only if they have the same basis. It includes how far the replay got, because a
    # replay that stopped at a call with no recorded answer has measured fewer steps.
    reach = "whole" if trace.incomplete is None else trace.last_step

    def basis(reach: object) -> str:
        return digest_of(
            fixture.id, spec.configuration.evaluator, sorted(own_metrics, key=lambda metric: metric.name), reach
        )

    figures = scorecards.of_trace(fixture, trace, own_metrics, decode)
    card = Scorecard(fixture.id, spec.replay_id, spec.scorecard, build.name, now(), basis(reach), figures)
    if compare_to == PRIMARY:
        recorded = scorecards.of_recording(fixture, own_metrics, decode)
        candidates = [
            Scorecard(fixture.id, None, PRIMARY, None, iso_time(fixture.header.time), basis("whole"), recorded)
        ]
    else:
        candidates = [
            other for other in job_store.scorecards(fixture.id) if compare_to in (LATEST, (other.name or "").lower())
        ]
    if baseline := next((other for other in candidates if other.basis == card.basis), None):
        drifted = drift.compare(compare_to, baseline, card, own_metrics)
    elif candidates:
        why = "it has other metrics or another evaluator, or one of the two replays is incomplete"
        drifted = drift.no_baseline(compare_to, f"No compatible baseline: {why}.")
    else:
        which = "earlier scorecard" if compare_to == LATEST else f"scorecard named {compare_to}"
        drifted = drift.no_baseline(compare_to, f"No compatible baseline: this fixture has no {which}.")
    return {"scorecard": msgspec.to_builtins(card), "drift": msgspec.to_builtins(drifted)}
