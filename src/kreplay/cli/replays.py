"""`kreplay replays`: the operations of the REST API on replay jobs, done directly on the store."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import click
import msgspec

from kreplay.cli import options, replays_report, terminal
from kreplay.cli.builds import open_named
from kreplay.cli.connections import kafka_settings
from kreplay.cli.options import option, together
from kreplay.infra import kafka, logs
from kreplay.model.drift import Mark
from kreplay.model.errors import UsageError
from kreplay.model.lifecycle import ReplayJob
from kreplay.model.scorecards import PRIMARY
from kreplay.model.verdicts import PASSING
from kreplay.server.jobs import audit
from kreplay.server.jobs.dispatch import TopicDispatcher
from kreplay.server.jobs.service import JobService, open_job_service, open_without_builds
from kreplay.server.jobs.store import JobStore
from kreplay.server.worker.messages import as_trigger
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

_store_options = together(options.store, options.as_json)
_job_options = together(click.argument("reference", metavar="REPLAY"), _store_options)
_limit = option("--limit", type=click.IntRange(1, 100_000), default=50, metavar="ROWS")
_run_options = together(
    option("--bootstrap", metavar="HOST:PORT", help="Send a trigger to this broker. Without it, the replay runs here."),
    kafka_settings,
    option("--wait", is_flag=True, help="With --bootstrap: wait for the result, and exit as `kreplay diff` does."),
    options.environment,
    options.actor,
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
    """Manage replays that are kept in the store. Each has a reason, a frozen configuration, a result and a lineage."""
    logs.configure(level=logging.ERROR)  # the command prints a failure itself; the log would repeat it
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _subcommand(name: str, example: str) -> options.Decorator:
    return lambda function: command.add_command(options.command(name, f"kreplay replays {name} {example}")(function))


def _open(store: str) -> JobService:
    return open_without_builds(Store(store))


@contextmanager
def _open_with_builds(store: str, named: tuple[str, ...], flags: dict[str, Any]) -> Iterator[JobService]:
    """`named` are the builds flags as NAME=DIR, and `flags` the values of `_run_options`."""
    objects, bootstrap, topic = Store(store), flags["bootstrap"], None
    with open_named(named, flags["words"], flags["env"]) as builds:
        if bootstrap:
            topic = TopicDispatcher(kafka.settings_from(bootstrap, flags["kafka_config"], flags["kafka_option"]))
        yield open_job_service(objects, builds, topic=topic) if builds or topic else open_without_builds(objects)


def _submit(jobs: JobService, job: ReplayJob, flags: dict[str, Any], as_json: bool) -> int:
    job = jobs.submit(job, flags["actor"])
    if flags["bootstrap"] and not flags["wait"]:
        replays_report.print_replay(jobs.describe(job), as_json)
        return 0
    with terminal.progress("replaying") as progress:
        job = jobs.wait(job, progress)
    return _report(jobs, job, as_json)


def _require_somewhere_to_run(named: tuple[str, ...], flags: dict[str, Any]) -> None:
    if not named and not flags["bootstrap"]:
        raise UsageError("there is nowhere to run the replay", "Add --bootstrap, or each of its builds as NAME=DIR.")


def _report(jobs: JobService, job: ReplayJob, as_json: bool) -> int:
    result = jobs.result_or_raise(job)
    replays_report.print_result(result, jobs.job_store.reviews(job.id), as_json)
    return int(result["verdict"] not in PASSING)


@_subcommand("create", "3f9a1c --build fix=. --reason 'null amounts' --metric 'paid=sum(payments:amount)' --submit")
@options.fixture
@option("--build", required=True, metavar="NAME[=DIR]", help="A name alone is a build that a worker has.")
@option("--baseline-build", metavar="NAME[=DIR]", help="The build that failed, to check a fix as `kreplay diff` does.")
@option("--reason", metavar="TEXT")
@option("--idempotency-key", metavar="KEY", help="The same request with this key gives the same replay.")
@option("--metadata", multiple=True, metavar="NAME=VALUE", help="Stored with the replay. Repeatable.")
@option("--metric", multiple=True, metavar="METRIC", help="NAME=sum(TOPIC:FIELD), for its scorecard. Repeatable.")
@option("--compare-to", default=PRIMARY, metavar="SCORECARD", help="primary (the recording's), latest, or a name.")
@option("--scorecard", metavar="NAME", help="Name the scorecard, for a later --compare-to.")
@option("--parent", metavar="REPLAY", help="The replay that this one follows up.")
@options.allow
@option("--dry-run", is_flag=True, help="Check everything, but create nothing.")
@option("--submit", is_flag=True, help="Also submit the replay.")
@options.as_json
@_run_options
def _create(reference: str, store: str, dry_run: bool, submit: bool, as_json: bool, **flags: Any) -> int:
    """Create a replay of a fixture. Its builds and rules are frozen: every attempt will use exactly these."""
    builds = {name: flags[name] for name in ("build", "baseline_build") if flags[name]}
    named = tuple(text for text in builds.values() if "=" in text)
    if submit and not dry_run:
        _require_somewhere_to_run(named if len(named) == len(builds) else (), flags)
    fields = flags | {name: text.partition("=")[0] for name, text in builds.items()}
    fields |= {"fixture": reference, "metrics": flags["metric"]}
    trigger = as_trigger(fields | {"metadata": options.pairs(flags["metadata"], "--metadata", "NAME=VALUE")})
    with _open_with_builds(store, named, flags) as jobs:
        fixture = catalog.load(jobs.job_store.store, trigger.fixture)
        job, _ = jobs.create(trigger, fixture, flags["actor"], dry_run)
        if submit and not dry_run:
            has_ended = job.state in ("completed", "cancelled")  # the idempotency key was used before
            return _report(jobs, job, as_json) if has_ended else _submit(jobs, job, flags, as_json)
        replays_report.print_replay(jobs.describe(job) | {"dry_run": dry_run}, as_json)
    return 0


@_subcommand("submit", "8c41d2 --bootstrap kafka:9092 --wait")
@_job_options
@option("--build", multiple=True, metavar="NAME=DIR", help="To run it here: each of its builds. Repeatable.")
@_run_options
def _submit_one(reference: str, store: str, as_json: bool, build: tuple[str, ...], **flags: Any) -> int:
    """Queue a replay that is ready, or retry one that failed. A build that has changed since is refused."""
    _require_somewhere_to_run(build, flags)
    with _open_with_builds(store, build, flags) as jobs:
        return _submit(jobs, jobs.job_store.load(reference), flags, as_json)


@_subcommand("list", "--fixture 3f9a1c")
@_store_options
@option("--fixture", metavar="ID", help="Only this fixture's replays.")
@_limit
def _list(store: str, as_json: bool, fixture: str | None, limit: int) -> None:
    """Show the replays, newest first."""
    jobs = _open(store)
    if fixture and catalog.as_id(fixture) is None:
        raise UsageError("--fixture is not an id", "Use one from `kreplay list`.")
    found = jobs.job_store.newest_first(
        catalog.resolve(jobs.job_store.store, catalog.as_id(fixture) or "") if fixture else ""
    )
    replays_report.print_list([jobs.describe(job) for _, job in itertools.islice(found, limit)], as_json)


@_subcommand("show", "8c41d2")
@_job_options
def _show(reference: str, store: str, as_json: bool) -> None:
    """Show a replay's configuration, and the states that it has been through."""
    jobs = _open(store)
    replays_report.print_replay(jobs.describe(jobs.job_store.load(reference)), as_json)


@_subcommand("cancel", "8c41d2")
@_job_options
@options.actor
def _cancel(reference: str, store: str, as_json: bool, actor: str) -> None:
    """Cancel a replay. Its result keeps the evidence so far."""
    jobs = _open(store)
    replays_report.print_replay(jobs.describe(jobs.cancel(jobs.job_store.load(reference), actor)), as_json)


@_subcommand("result", "8c41d2")
@_job_options
def _result(reference: str, store: str, as_json: bool) -> int:
    """Show a replay's verdict and drift. The exit status is that of the verdict."""
    jobs = _open(store)
    return _report(jobs, jobs.job_store.load(reference), as_json)


@_subcommand("lineage", "8c41d2")
@_job_options
def _lineage(reference: str, store: str, as_json: bool) -> None:
    """Show how a replay relates to the other replays of its fixture."""
    jobs = _open(store)
    job = jobs.job_store.load(reference)
    origin = catalog.load(jobs.job_store.store, job.spec.fixture).header.origin
    replays_report.print_lineage(jobs.lineage(job, origin), as_json)


@_subcommand("review", "8c41d2 outputs:wallet.refused explained --note 'bad amounts are refused now'")
@_job_options
@click.argument("metric")
@click.argument("mark", type=click.Choice(get_args(Mark), case_sensitive=False))
@option("--note", default="", metavar="TEXT")
@options.actor
def _review(reference: str, store: str, as_json: bool, metric: str, mark: Mark, note: str, actor: str) -> None:
    """Mark a difference in a replay's drift. The result itself stays as it is."""
    jobs = _open(store)
    review = jobs.review(jobs.job_store.load(reference), metric.strip(), mark, note, actor)
    if as_json:
        return options.print_json(msgspec.to_builtins(review))
    return terminal.say(f"{review.metric} is marked {review.mark}.")


@_subcommand("audit", "--limit 20")
@_store_options
@_limit
def _audit(store: str, as_json: bool, limit: int) -> None:
    """Show the audit log, newest first."""
    entries = itertools.islice(audit.entries(JobStore(Store(store))), limit)
    replays_report.print_audit([msgspec.to_builtins(entry) for _, entry in entries], as_json)
