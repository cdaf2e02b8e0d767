"""What can be asked about replays. Triggers, the REST API and `kreplay replays` all come through here."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import lifecycle
from kreplay.model.drift import Mark, Review
from kreplay.model.errors import NotFound, NotReplayable, Unreachable, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import Configuration, Conflict, FrozenBuild, JobSpec, Replay, identify
from kreplay.model.rules import Rules
from kreplay.model.scorecards import LATEST, PRIMARY, OwnMetric
from kreplay.model.triggers import Trigger
from kreplay.server.jobs import audit
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.store import Answer, JobStore, KeyClaim, now

_LINEAGE_REPLAYS = 100


@dataclass
class Replays:
    ledger: JobStore
    shelf: BuildRegistry
    send: Callable[[Replay], None] = lambda replay: None  # tells whoever runs replays that this one is queued

    def create(
        self, request: Trigger, fixture: Fixture, actor: str, dry_run: bool = False, reuse: bool = False
    ) -> tuple[Replay, bool]:
        """The replay, and whether it is new. A dry run checks everything and writes nothing.

        With no idempotency key, each call makes a replay; but with `reuse`, equal requests share one.
        """
        configuration, service, key = self._freeze(request, fixture), fixture.process.service, request.idempotency_key
        parent = self._parent(request, fixture)
        names = [build.name for build in configuration.builds]
        asked = request.allow, configuration.metrics, configuration.compare_to, request.scorecard, parent
        sameness = key or ([configuration.hash, request.scorecard, parent] if reuse else secrets.token_hex())
        replay_id = identify(fixture.id, names, sameness)
        if key:
            claim = KeyClaim(
                fixture.id, replay_id, identify(fixture.id, names, asked, request.reason, request.metadata)
            )
            if (holder := self.ledger.claim(service, key, claim, reserve=not dry_run)) != claim:
                message = f"the idempotency key belongs to replay {holder.replay_id}, which is for another request"
                raise Conflict(message, "Repeat that request exactly, or use a new key.")
        charter = JobSpec(
            replay_id=replay_id,
            fixture=fixture.id,
            service=service,
            configuration=configuration,
            configuration_hash=configuration.hash,
            created=now(),
            actor=actor,
            reason=request.reason,
            idempotency_key=key,
            metadata=request.metadata,
            scorecard=request.scorecard,
            parent=parent,
        )
        if dry_run:
            earlier = self.ledger.find(replay_id)
            return earlier or Replay(charter), earlier is None
        replay = self.ledger.create(charter)
        if is_new := replay.charter == charter:
            self._audit(replay, actor, "create", request.reason)
        return replay, is_new

    def _freeze(self, request: Trigger, fixture: Fixture) -> Configuration:
        if fixture.gap is not None:
            message = f"the fixture lacks records at seq {fixture.seq_of(fixture.gap)}"
            raise NotReplayable(message, "Choose another fixture of the incident; `kreplay inspect` shows this one.")
        if (request.scorecard or "").lower() in (PRIMARY, LATEST):
            raise UsageError(f"a scorecard cannot be named {PRIMARY} or {LATEST}", "Choose another name.")
        metrics = tuple(OwnMetric.parse(text) for text in request.metrics)
        if len({metric.name for metric in metrics}) < len(metrics):
            raise UsageError("two metrics have the same name", "Rename one.")
        offer = self.shelf.look_up(request.build, fixture)
        old = self.shelf.look_up(request.baseline_build, fixture) if request.baseline_build else None
        rules = tuple(dict.fromkeys([*offer.rules, *request.allow]))
        Rules(rules)
        builds = FrozenBuild(offer.name, offer.digest), FrozenBuild(old.name, old.digest) if old else None
        return Configuration(fixture.id, *builds, rules, metrics, request.compare_to.lower(), offer.evaluator)

    def _parent(self, request: Trigger, fixture: Fixture) -> str | None:
        parent = self.ledger.load(request.parent) if request.parent else None
        if parent is not None and parent.charter.fixture != fixture.id:
            raise UsageError("the parent is a replay of another fixture", "Name one of the same fixture, or none.")
        return parent.id if parent else None

    def submit(self, replay: Replay, actor: str) -> Replay:
        """Queue it, or retry it if it failed. For one that is under way, only its trigger is sent again."""
        while replay.state not in lifecycle.UNDER_WAY:
            replay.after("submit")
            for build in replay.charter.configuration.builds:
                self.shelf.check(build, replay.charter.configuration.evaluator)
            if queued := self.ledger.advance(replay, "submit", actor):
                self._audit(replay, actor, "retry" if replay.state == "failed" else "submit")
            replay = queued or self.ledger.refreshed(replay)
        try:
            self.send(replay)
        except Unreachable as error:
            if replay.state == "queued":  # or it would wait for ever
                self.ledger.advance(replay, "fail", actor, error.as_json())
            raise
        return replay

    def cancel(self, replay: Replay, actor: str) -> Replay:
        if replay.state != "cancelled":
            replay.after("cancel")
            report = {"verdict": "cancelled", "text": "cancelled", "evidence": self.ledger.evidence(replay.id)}
            if self.ledger.conclude(replay, report, actor)["verdict"] != "cancelled":
                raise Conflict(f"replay {replay.id} has just completed", "Its result stands.")
            self._audit(replay, actor, "cancel")
        return self.ledger.refreshed(replay)

    def result(self, replay: Replay) -> Answer:
        if (result := self.ledger.result(replay.id)) is None:
            error = replay.events[-1].error if replay.events else None
            hint = "Ask again when it has completed." if replay.state in lifecycle.UNDER_WAY else "Submit it."
            cause = f": {error['message']}" if error else ""
            raise Conflict(f"replay {replay.id} has no result; its state is {replay.state}{cause}", hint)
        return result

    def review(self, replay: Replay, metric: str, mark: Mark, note: str, actor: str) -> Review:
        rows = (self.result(replay).get("drift") or {}).get("rows", [])
        differing = [row["metric"] for row in rows if row["change"] != "unchanged"]
        if metric not in differing:
            raise NotFound("the replay has no such difference", f"It has: {', '.join(differing) or 'none'}.")
        review = Review(replay.charter.fixture, metric, mark, note, actor, now())
        self.ledger.add_review(replay.id, review)
        self._audit(replay, actor, "review", f"{metric}: {mark}")
        return review

    def describe(self, replay: Replay) -> Answer:
        """With its verdict, its progress and its reviews."""
        result = self.ledger.result(replay.id) or {}
        evidence = self.ledger.evidence(replay.id) if replay.state == "comparing" else None
        return replay.as_json() | {
            "verdict": result.get("verdict"),
            "text": result.get("text"),
            "severity": (result.get("drift") or {}).get("severity"),
            "progress": (evidence or {}).get("progress"),
            "reviews": msgspec.to_builtins(self.ledger.reviews(replay.id)) if result else [],
        }

    def each(self, fixture: str = "", before: str | None = None) -> Iterator[tuple[str, Replay]]:
        """Each with its place in the list, the latest first."""
        for place in self.ledger.places(fixture):
            if (before is None or place < before) and (replay := self.ledger.find(place[-20:])):
                yield place, replay

    def lineage(self, replay: Replay, origin: str = "") -> Answer:
        """A graph of the fixture and its latest replays. `origin` is the fixture that it was made from, if any."""
        fixture, places = replay.charter.fixture, self.ledger.places(replay.charter.fixture)
        wanted = dict.fromkeys([*(place[-20:] for place in places[:_LINEAGE_REPLAYS]), replay.id])
        family = sorted(filter(None, map(self.ledger.find, wanted)), key=lambda it: it.charter.created)
        nodes: list[dict[str, Any]] = [{"id": it, "kind": "fixture"} for it in (origin, fixture) if it]
        edges = [(origin, fixture, "derived")] if origin else []
        for member in family:
            result, parent = self.ledger.result(member.id) or {}, member.charter.parent
            described = member.as_json() | {"verdict": result.get("verdict"), "text": result.get("text")}
            facts = {name: described[name] for name in ("build", "baseline_build", "state", "verdict", "text")}
            nodes.append({"id": member.id, "kind": "replay", **facts})
            edges.append((parent, member.id, "followed") if parent in wanted else (fixture, member.id, "replayed"))
            if (baseline := ((result.get("drift") or {}).get("baseline") or {}).get("replay_id")) in wanted:
                edges.append((baseline, member.id, "baseline"))
        links = [dict(zip(("from", "to", "kind"), edge, strict=True)) for edge in edges]
        return {"replay_id": replay.id, "nodes": nodes, "edges": links, "truncated": len(places) > len(family)}

    def _audit(self, replay: Replay, actor: str, action: str, detail: str | None = None) -> None:
        audit.note(self.ledger, actor, action, replay.charter.service, replay.charter.fixture, replay.id, detail)


def trigger_for(replay: Replay) -> bytes:
    described = replay.as_json()
    names = ("fixture", "build", "baseline_build", "idempotency_key", "replay_id")
    return msgspec.json.encode({name: described[name] for name in names if described[name] is not None})
