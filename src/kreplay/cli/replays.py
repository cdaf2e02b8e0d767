"""`kreplay replays`: what the REST API does, straight on the store."""

import getpass
import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import click
import msgspec

from kreplay.cli import options, replays_report, terminal
from kreplay.cli.builds import kafka_settings, open_named
from kreplay.cli.options import option, together
from kreplay.infra import kafka, logs
from kreplay.model.drift import Mark
from kreplay.model.errors import KreplayError, UsageError
from kreplay.model.lifecycle import UNDER_WAY, ConfigurationChanged, Replay
from kreplay.model.scorecards import PRIMARY
from kreplay.model.verdicts import PASSING
from kreplay.server.jobs import audit
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.dispatch import ToThread, ToTopic
from kreplay.server.jobs.leases import open_leases
from kreplay.server.jobs.replays import Replays
from kreplay.server.jobs.runner import Runner
from kreplay.server.jobs.store import JobStore
from kreplay.server.worker.messages import as_trigger
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

_LOOK_SECONDS = 0.2
_FAILURES: list[type[KreplayError]] = [*KreplayError.__subclasses__(), ConfigurationChanged]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


_reading = together(options.store, options.as_json)
_one = together(click.argument("reference", metavar="REPLAY"), _reading)
_actor = option("--actor", default=_user, metavar="NAME", help="For the record.  [default: your user name]")
_limit = option("--limit", type=click.IntRange(1, 100_000), default=50, metavar="ROWS")
_running = together(
    option("--bootstrap", metavar="HOST:PORT", help="Send a trigger to this broker. With none, it runs here."),
    kafka_settings,
    option("--wait", is_flag=True, help="With --bootstrap: wait for the result, and exit as `kreplay diff` does."),
    options.environment,
    _actor,
    options.words,
)


@options.command(
    "replays",
    "kreplay replays create 3f9a1c --build fix=. --baseline-build live=git:HEAD --reason 'null amounts' --submit",
    "kreplay replays list",
    cls=click.Group,
    invoke_without_command=True,
)
@click.pass_context
def command(context: click.Context) -> None:
    """Replays that are on record: each has a reason, a frozen configuration, a result and a lineage."""
    logs.configure(level=logging.ERROR)  # a failure is reported here, once
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _verb(name: str, example: str) -> options.Decorator:
    return lambda function: command.add_command(options.command(name, f"kreplay replays {name} {example}")(function))


def _open(store: str) -> Replays:
    ledger = JobStore(Store(store))
    return Replays(ledger, BuildRegistry(ledger, {}))


@contextmanager
def _with_builds(store: str, named: tuple[str, ...], running: dict[str, Any]) -> Iterator[Replays]:
    """Builds with no folder are those that workers offer."""
    ledger, bootstrap = JobStore(Store(store)), running["bootstrap"]
    with open_named(named, running["words"], running["env"]) as builds:
        if bootstrap:
            topic = ToTopic(kafka.settings_from(bootstrap, running["kafka_config"], running["kafka_option"]))
            yield Replays(ledger, BuildRegistry(ledger, builds, with_offers=True), topic)
        else:
            here = ToThread(Runner(ledger, BuildRegistry(ledger, builds), open_leases(ledger, None)))
            yield Replays(ledger, BuildRegistry(ledger, builds, with_offers=not builds), here)


def _submit(replays: Replays, replay: Replay, running: dict[str, Any], as_json: bool) -> int:
    runs_here = isinstance(replays.send, ToThread)
    replay = replays.submit(replay, running["actor"])
    if not (runs_here or running["wait"]):
        replays_report.print_replay(replays.describe(replay), as_json)
        return 0
    with terminal.progress("replaying") as progress:
        while (replay := replays.ledger.load(replay.id)).state in UNDER_WAY:
            if so_far := replays.describe(replay)["progress"]:
                progress(so_far["done"], so_far["total"])
            time.sleep(_LOOK_SECONDS)
    return _report(replays, replay, as_json)


def _require_somewhere_to_run(named: tuple[str, ...], running: dict[str, Any]) -> None:
    if not named and not running["bootstrap"]:
        raise UsageError("there is nowhere to run the replay", "Add --bootstrap, or each of its builds as NAME=DIR.")


def _report(replays: Replays, replay: Replay, as_json: bool) -> int:
    if error := replay.events[-1].error if replay.events else None:
        kind = next((it for it in _FAILURES if it.code == error["code"]), KreplayError)
        raise kind(f"replay {replay.id} failed: {error['message']}", error["hint"])
    result = replays.result(replay)
    replays_report.print_result(result, replays.ledger.reviews(replay.id), as_json)
    return int(result["verdict"] not in PASSING)


@_verb("create", "3f9a1c --build fix=. --reason 'null amounts' --metric 'paid=sum(payments:amount)' --submit")
@options.fixture
@option("--build", required=True, metavar="NAME[=DIR]", help="A name alone is a build that a worker offers.")
@option("--baseline-build", metavar="NAME[=DIR]", help="The build that failed, to check a fix as `kreplay diff` does.")
@option("--reason", metavar="TEXT")
@option("--idempotency-key", metavar="KEY", help="The same request with this key gives the same replay.")
@option("--metadata", multiple=True, metavar="NAME=VALUE", help="Kept with it. Repeatable.")
@option("--metric", multiple=True, metavar="METRIC", help="NAME=sum(TOPIC:FIELD), for its scorecard. Repeatable.")
@option("--compare-to", default=PRIMARY, metavar="SCORECARD", help="primary (the recording's), latest, or a name.")
@option("--scorecard", metavar="NAME", help="Name its scorecard, for a later --compare-to.")
@option("--parent", metavar="REPLAY", help="The replay that this one follows up.")
@options.allow
@option("--dry-run", is_flag=True, help="Check everything, and reserve nothing.")
@option("--submit", is_flag=True, help="Submit it too.")
@options.as_json
@_running
def _create(reference: str, store: str, dry_run: bool, submit: bool, as_json: bool, **given: Any) -> int:
    """Check a fixture, and freeze the configuration of a replay of it."""
    builds = {name: given[name] for name in ("build", "baseline_build") if given[name]}
    named = tuple(text for text in builds.values() if "=" in text)
    if submit and not dry_run:
        _require_somewhere_to_run(named if len(named) == len(builds) else (), given)
    fields = given | {name: text.partition("=")[0] for name, text in builds.items()}
    fields |= {"fixture": reference, "metrics": given["metric"]}
    trigger = as_trigger(fields | {"metadata": options.pairs(given["metadata"], "--metadata", "NAME=VALUE")})
    with _with_builds(store, named, given) as replays:
        fixture = catalog.load(replays.ledger.store, trigger.fixture)
        replay, _ = replays.create(trigger, fixture, given["actor"], dry_run)
        if submit and not dry_run:
            has_ended = replay.state in ("completed", "cancelled")  # its key was used before
            return _report(replays, replay, as_json) if has_ended else _submit(replays, replay, given, as_json)
        replays_report.print_replay(replays.describe(replay) | {"dry_run": dry_run}, as_json)
    return 0


@_verb("submit", "8c41d2 --bootstrap kafka:9092 --wait")
@_one
@option("--build", multiple=True, metavar="NAME=DIR", help="To run it here: each of its builds. Repeatable.")
@_running
def _submit_one(reference: str, store: str, as_json: bool, build: tuple[str, ...], **running: Any) -> int:
    """Queue a replay that is ready, or retry one that failed. A build that has changed since is refused."""
    _require_somewhere_to_run(build, running)
    with _with_builds(store, build, running) as replays:
        return _submit(replays, replays.ledger.load(reference), running, as_json)


@_verb("list", "--fixture 3f9a1c")
@_reading
@option("--fixture", metavar="ID", help="Only this fixture's.")
@_limit
def _list(store: str, as_json: bool, fixture: str | None, limit: int) -> None:
    """Show the replays, the latest first."""
    replays = _open(store)
    if fixture and catalog.as_id(fixture) is None:
        raise UsageError("--fixture is not an id", "Use one from `kreplay list`.")
    found = replays.each(catalog.resolve(replays.ledger.store, catalog.as_id(fixture) or "") if fixture else "")
    replays_report.print_list([replays.describe(replay) for _, replay in itertools.islice(found, limit)], as_json)


@_verb("show", "8c41d2")
@_one
def _show(reference: str, store: str, as_json: bool) -> None:
    """Show a replay's configuration, and the states that it has been through."""
    replays = _open(store)
    replays_report.print_replay(replays.describe(replays.ledger.load(reference)), as_json)


@_verb("cancel", "8c41d2")
@_one
@_actor
def _cancel(reference: str, store: str, as_json: bool, actor: str) -> None:
    """Cancel a replay. Its result keeps the evidence so far."""
    replays = _open(store)
    replays_report.print_replay(replays.describe(replays.cancel(replays.ledger.load(reference), actor)), as_json)


@_verb("result", "8c41d2")
@_one
def _result(reference: str, store: str, as_json: bool) -> int:
    """Show a replay's verdict and drift. The exit status is that of the verdict."""
    replays = _open(store)
    return _report(replays, replays.ledger.load(reference), as_json)


@_verb("lineage", "8c41d2")
@_one
def _lineage(reference: str, store: str, as_json: bool) -> None:
    """Show a replay among the others of its fixture."""
    replays = _open(store)
    replay = replays.ledger.load(reference)
    origin = catalog.load(replays.ledger.store, replay.charter.fixture).header.origin
    replays_report.print_lineage(replays.lineage(replay, origin), as_json)


@_verb("review", "8c41d2 outputs:wallet.refused explained --note 'bad amounts are refused now'")
@_one
@click.argument("metric")
@click.argument("mark", type=click.Choice(get_args(Mark), case_sensitive=False))
@option("--note", default="", metavar="TEXT")
@_actor
def _review(reference: str, store: str, as_json: bool, metric: str, mark: Mark, note: str, actor: str) -> None:
    """Mark a difference in a replay's drift. The result itself stays as it is."""
    replays = _open(store)
    review = replays.review(replays.ledger.load(reference), metric.strip(), mark, note, actor)
    if as_json:
        return options.print_json(msgspec.to_builtins(review))
    return terminal.say(f"{review.metric} is marked {review.mark}.")


@_verb("audit", "--limit 20")
@_reading
@_limit
def _audit(store: str, as_json: bool, limit: int) -> None:
    """Show the audit log, the latest first."""
    entries = itertools.islice(audit.entries(JobStore(Store(store))), limit)
    replays_report.print_audit([msgspec.to_builtins(entry) for _, entry in entries], as_json)
