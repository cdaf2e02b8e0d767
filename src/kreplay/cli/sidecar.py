"""`kreplay sidecar`: run the process beside a service that turns its recording into fixtures."""

from pathlib import Path

import click

from kreplay.cli import archiving, daemons, options, webhooks
from kreplay.cli.options import option
from kreplay.infra import kafka, logs
from kreplay.model.triggers import RECORDED_BUILD
from kreplay.sidecar.main import Sidecar
from kreplay.sidecar.protection import load_protection
from kreplay.sidecar.tuning import tune_process
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.startup import check_connections
from kreplay.storage.store.objects import Store


@options.command(
    "sidecar",
    "kreplay sidecar --spool /var/spool/kreplay --journal redis://redis:6379/0 \\",
    "    --store s3://incidents/kreplay --bootstrap kafka:9092 --metrics '[::]:9464'",
)
@option(
    "--spool", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder shared with the tap."
)
@option("--store", required=True, metavar="URL", help="s3://, gs://, az://, file:// or a path.")
@option("--bootstrap", metavar="HOST:PORT", help="Send a trigger for each new incident to this broker.")
@option("--trigger-build", default=RECORDED_BUILD, metavar="NAME", help="The worker's build that triggers name.")
@option("--service", metavar="NAME", help="Export this service's metrics even before it runs.")
@option(
    "--linger",
    type=click.FloatRange(0, 3600),
    default=0,
    metavar="SECONDS",
    help="After SIGTERM, wait this long for the service to end.",
)
@option("--redact", type=click.Path(path_type=Path), metavar="FILE", help="Redact by these rules, in TOML.")
@option(
    "--redaction-key-file", type=click.Path(path_type=Path), metavar="FILE", help="[default: KREPLAY_REDACTION_KEY]"
)
@archiving.options
@webhooks.options
@daemons.options
def command(
    spool: Path,
    store: str,
    bootstrap: str | None,
    trigger_build: str,
    service: str | None,
    linger: float,
    redact: Path | None,
    redaction_key_file: Path | None,
    archive: str | None,
    archive_size: str,
    archive_sample: float,
    webhook_file: Path | None,
    webhook_format: str,
    studio_url: str | None,
    journal: str | None,
    kafka_config: Path | None,
    kafka_option: tuple[str, ...],
    metrics: str | None,
    start_anyway: bool,
    log_format: str,
) -> None:
    """Collect what the tap writes to a spool, and store a fixture for each failure.

    Recent records are kept in the spool. With --journal they are also copied to Redis, for `capture` and the worker.
    With --archive, healthy traffic is stored too, for `find` and `shadow`.
    """
    archive_settings = archiving.settings_from(archive, archive_size, archive_sample)
    logs.configure(log_format)
    notices = webhooks.settings_from(webhook_file, webhook_format, studio_url, start_anyway)
    tune_process()
    stop = daemons.stop_on_signals()
    protection = load_protection(redact, redaction_key_file, stop, keep_trying=start_anyway)
    if protection is None:
        return
    redaction, key_id = protection
    objects = Store(store, create=True)
    redis = RedisJournal(journal) if journal else None
    sender = kafka.Sender(kafka.settings_from(bootstrap, kafka_config, kafka_option)) if bootstrap else None
    sidecar = Sidecar(spool, objects, redis, redaction, archive_settings, notices)
    check_connections(start_anyway, objects, redis, sender)
    if sender:
        sidecar.sender.send_triggers(sender, trigger_build)
    if service:
        sidecar.expect(service)
    if metrics:
        sidecar.metrics.serve(metrics)
    places = {"spool": str(spool), "journal": redis.address if redis else "the spool", "store": objects.url}
    logs.log.info("draining", **places, redacting=redaction is not None, encryption_key=key_id, archive=archive)
    sidecar.serve(stop, linger)
