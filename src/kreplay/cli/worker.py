"""`kreplay worker`: consume triggers and replay the fixtures that they name."""

from pathlib import Path
from secrets import token_hex

import click

from kreplay.cli import daemons, options, webhooks
from kreplay.cli.builds import open_named
from kreplay.cli.options import option
from kreplay.infra import kafka, logs
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import UsageError
from kreplay.model.rules import Rules
from kreplay.notify.notifier import Notifier, export_metrics
from kreplay.server.worker import lost
from kreplay.server.worker.consumer import DEFAULT_GROUP, Worker
from kreplay.server.worker.daemon import WorkerDaemon
from kreplay.server.worker.handler import TriggerHandler
from kreplay.server.worker.shadows import shadow_loop
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.startup import check_connections
from kreplay.storage.store.objects import Store


@options.command(
    "worker",
    "kreplay worker --bootstrap kafka:9092 --store s3://incidents/kreplay \\",
    "    --build live=/builds/v41 --build candidate=/builds/v42 -- python service.py",
)
@option("--bootstrap", required=True, metavar="HOST:PORT", help="The broker with kreplay.triggers and kreplay.results.")
@option("--store", required=True, metavar="URL", help="s3://, gs://, az://, file:// or a path.")
@option(
    "--build",
    multiple=True,
    metavar="NAME=DIR",
    help="A build that triggers may name: a folder, or agent:SOCKET for one in another container. Repeatable.",
)
@option("--check", is_flag=True, help="Only check the store, Redis, the topics, the group and the builds.")
@option("--group", default=DEFAULT_GROUP, metavar="NAME", help="Workers of one group share the triggers.")
@option("--result-format", type=click.Choice(["json", "avro"], case_sensitive=False), default="json")
@option(
    "--lost-after",
    type=options.SECONDS,
    default=lost.DEFAULT_SECONDS,
    metavar="SECONDS",
    help="With --journal: a run with no heartbeat for this long is lost.",
)
@options.budget
@options.allow
@options.environment
@webhooks.options
@daemons.options
@options.words
def command(
    bootstrap: str,
    store: str,
    build: tuple[str, ...],
    check: bool,
    group: str,
    result_format: str,
    lost_after: float,
    budget: int,
    allow: tuple[str, ...],
    env: tuple[str, ...],
    webhook_file: Path | None,
    webhook_format: str,
    studio_url: str | None,
    journal: str | None,
    kafka_config: Path | None,
    kafka_option: tuple[str, ...],
    metrics: str | None,
    start_anyway: bool,
    log_format: str,
    words: tuple[str, ...],
) -> None:
    """Consume kreplay.triggers, replay, and write each result to the store and to kreplay.results.

    It also plays the tasks of `shadow --bootstrap`, which come on kreplay.shadows.
    """
    if not build and not check:
        raise UsageError("the worker has no build to replay on", "Add --build NAME=DIR.")
    logs.configure(log_format)
    Rules(allow)  # reports a malformed rule now, not at the first replay
    stop, measures = daemons.stop_on_signals(), Metrics("worker")
    objects = Store(store, create=True)
    notices = webhooks.settings_from(webhook_file, webhook_format, studio_url, start_anyway and not check)
    notifier = Notifier(notices, objects, measures, f"worker-{token_hex(8)}") if notices else None
    export_metrics(measures)
    redis = RedisJournal(journal, "worker") if journal else None
    settings = {"group.id": group} | kafka.settings_from(bootstrap, kafka_config, kafka_option)
    with open_named(build, words, env) as builds:
        handler = TriggerHandler(objects, builds, allow, budget, notifier)
        worker = Worker(settings, handler, measures, result_format == "avro")
        check_connections(start_anyway and not check, objects, redis, worker.sender)
        if check:
            worker.check_access()
            logs.log.info("all answered", store=objects.url, journal=redis and redis.address, broker=bootstrap)
            return
        if metrics:
            measures.serve(metrics)
        logs.log.info("waiting for triggers", group=settings["group.id"], builds=list(builds), store=objects.url)
        shadows = shadow_loop(settings, handler.answer_shadow_task, measures)
        WorkerDaemon(worker, handler, objects, measures, redis, lost_after, shadows, notifier).serve(stop)
