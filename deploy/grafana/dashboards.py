"""The two Grafana dashboards. `make generate` writes their JSON into the chart."""

import json

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as common_model
from grafana_foundation_sdk.models import dashboard as model

from kreplay.infra import metrics as m

SOURCE = common_model.DataSourceRef(type_val="prometheus", uid="${datasource}")
SIDECARS_UP = 'up{container="kreplay-sidecar", namespace=~"$namespace"}'


def series(metric: m.Metric, suffix: str = "", *more: str) -> str:
    """A metric within the dashboard's variables. A worker may run in another namespace than its services."""
    matchers = ['namespace=~"$namespace"'] if metric.program == "sidecar" else []
    matchers += ['service=~"$service"'] if "service" in metric.labels else []
    return f"{metric.name}{suffix}{{{', '.join([*matchers, *more])}}}"


def rate(metric: m.Metric, by: str = "service") -> str:
    return f"sum by ({by}) (rate({series(metric)}[$__rate_interval]))"


def events(metric: m.Metric, window: str, by: str = "", *more: str) -> str:
    """Rare events. increase() alone would miss a counter that is above zero at its first scrape."""
    it = series(metric, "", *more)
    born = f"last_over_time({it}[{window}]) unless last_over_time({it}[1h] offset {window})"
    return f"round(sum by ({by}) (({born}) or increase({it}[{window}])))"


def quantiles(metric: m.Metric) -> dict[str, str]:
    buckets = f"sum by (le) (rate({series(metric, '_bucket')}[$__rate_interval]))"
    return {"median": f"histogram_quantile(0.5, {buckets})", "95th percentile": f"histogram_quantile(0.95, {buckets})"}


def _panel(builder, title: str, description: str, unit: str):
    return builder.title(title).description(description).unit(unit).datasource(SOURCE).min(0)


def _query(expression: str, index: int = 0):
    return prometheus.Dataquery().expr(expression).ref_id("ABCDEF"[index]).datasource(SOURCE)


def figure(title: str, description: str, expression: str, bad: bool = False):
    """One number. With `bad`, any above zero is red."""
    steps = [model.Threshold(color="green" if bad else "text")] + [model.Threshold(value=1, color="red")] * bad
    return (
        _panel(stat.Panel(), title, description, "short")
        .with_target(_query(expression).instant())
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .span(6)
        .height(4)
    )


def graph(title: str, description: str, unit: str, queries: dict[str, str]):
    """`queries` maps a legend to an expression."""
    legend = common.VizLegendOptions().show_legend(True).placement(common_model.LegendPlacement.BOTTOM)
    panel = _panel(timeseries.Panel(), title, description, unit).legend(legend).fill_opacity(10).span(8).height(8)
    for index, (name, expression) in enumerate(queries.items()):
        panel.with_target(_query(expression, index).legend_format(name).range())
    return panel


def listing(title: str, description: str, column: str, expression: str):
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": column}}
    return (
        _panel(table.Panel(), title, description, "short")
        .with_target(_query(expression).instant().format("table"))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
        .span(8)
        .height(8)
    )


def by_service(metric: m.Metric, title: str, unit: str, operator: str, advice: str):
    expression = rate(metric) if operator == "rate" else f"{operator} by (service) ({series(metric)})"
    return graph(title, f"{metric.help} {advice}".strip(), unit, {"{{service}}": expression})


def recording() -> list:
    runs, recent = series(m.RUNS), "$__rate_interval"
    unsupported = f"sum by (service, client) ({series(m.UNSUPPORTED)}) or on () vector(0)"
    return [
        figure("Pods recorded", "Pods in which a process is being recorded now.", f"sum({runs} > bool 0)"),
        figure("Pods not recorded", "Their sidecar runs, but sees no consumer.", f"sum({runs} == bool 0)", bad=True),
        figure("Sidecars down", "Sidecars that do not answer a scrape.", f"sum({SIDECARS_UP} == bool 0)", bad=True),
        figure("Gaps", "Times that a window lost records, in this range.", events(m.GAPS, "$__range"), bad=True),
        listing(
            "Runs by pod", f"{m.RUNS.help} A pod at 0 comes first.", "runs", f"sort(sum by (service, pod) ({runs}))"
        ),
        by_service(m.MESSAGES, "Messages", "cps", "rate", "It should match what the service consumes."),
        by_service(m.BYTES, "Bytes", "Bps", "rate", ""),
        by_service(m.WINDOW_SECONDS, "Window's reach", "s", "min", "A fixture cut now would start there."),
        by_service(m.WINDOW_MESSAGES, "Window's messages", "short", "min", "It grows when snapshots are rare."),
        by_service(m.WINDOW_BYTES, "Windows' size", "bytes", "max", "This is the largest pod's."),
        by_service(m.RING_FILL, "Ring fill", "percentunit", "max", "At 100%, records are dropped.").max(1),
        by_service(m.DROPPED, "Dropped records", "cps", "rate", "Replay cannot cross them."),
        graph("Snapshots", m.SNAPSHOTS.help, "short", {"{{service}}": events(m.SNAPSHOTS, recent, "service")}),
        graph("Journal lag", m.JOURNAL_LAG.help, "s", {"worst pod": f"max({series(m.JOURNAL_LAG)})"}),
        graph("Unsupported clients", m.UNSUPPORTED.help, "short", {"{{service}}: {{client}}": unsupported}),
        graph(
            "Tap faults",
            f"{m.TAP_FAULTS.help} It stays off until the service restarts.",
            "short",
            {"{{service}}: {{seam}}": events(m.TAP_FAULTS, recent, "service, seam") + " or on () vector(0)"},
        ),
        graph(
            "Archived messages",
            f"{m.ARCHIVED_MESSAGES.help} Only with --archive.",
            "short",
            {"{{service}}": events(m.ARCHIVED_MESSAGES, recent, "service") + " or on () vector(0)"},
        ),
        graph(
            "Archived bytes",
            m.ARCHIVED_BYTES.help,
            "bytes",
            {"{{service}}": events(m.ARCHIVED_BYTES, recent, "service") + " or on () vector(0)"},
        ),
        graph("Archive backlog", m.ARCHIVE_BACKLOG.help, "bytes", {"worst pod": f"max({series(m.ARCHIVE_BACKLOG)})"}),
        graph(
            "Lost to the archive",
            f"{m.ARCHIVE_DROPPED.help} Each loss is a gap.",
            "bytes",
            {"{{service}}: {{cause}}": events(m.ARCHIVE_DROPPED, recent, "service, cause") + " or on () vector(0)"},
        ),
        graph(
            "Idle redaction rules", m.UNMATCHED_RULES.help, "short", {"worst pod": f"max({series(m.UNMATCHED_RULES)})"}
        ),
        graph(
            "Sidecar CPU",
            "The busiest sidecar, as a share of one core.",
            "percentunit",
            {"busiest": f"max(rate(process_cpu_seconds_total[{recent}]) and on (job, instance) {runs})"},
        ),
        graph(
            "Sidecar memory",
            "The resident memory of the largest sidecar.",
            "bytes",
            {"largest": f"max(process_resident_memory_bytes and on (job, instance) {runs})"},
        ),
    ]


def incidents() -> list:
    whole, recent = "$__range", "$__rate_interval"
    errors = events(m.REPLAYS, whole, "", 'verdict="error"').replace('service=~"$service", ', "")
    return [
        figure("New incidents", "Failures of a new signature, in this range.", events(m.INCIDENTS, whole), bad=True),
        figure("Lost runs", m.LOST_RUNS.help, events(m.LOST_RUNS, whole) + " or vector(0)", bad=True),
        figure("Replays", "Triggers answered in this range.", events(m.REPLAYS, whole) + " or vector(0)"),
        figure("Trigger errors", "Triggers of any service that got no verdict.", errors + " or vector(0)", bad=True),
        listing(
            "Incidents by kind",
            "New incidents in this range. `kreplay list` has their fixtures.",
            "incidents",
            events(m.INCIDENTS, whole, "namespace, service, kind") + " > 0",
        ),
        graph(
            "Failures",
            m.FAILURES.help,
            "short",
            {"{{service}} {{kind}}": events(m.FAILURES, recent, "service, kind") + " > 0"},
        ),
        listing(
            "Verdicts",
            "Replays in this range. still_failing on the recorded build means that the incident reproduces.",
            "replays",
            events(m.REPLAYS, whole, "service, verdict") + " > 0",
        ),
        graph("Uploads", m.UPLOADS.help, "short", {"{{outcome}}": events(m.UPLOADS, recent, "outcome")}),
        graph("Time to a fixture", m.UPLOAD_SECONDS.help, "s", quantiles(m.UPLOAD_SECONDS)),
        graph("Outbox", m.OUTBOX.help, "short", {"waiting": f"sum({series(m.OUTBOX)})"}),
        graph("Triggers", m.TRIGGERS.help, "short", {"{{outcome}}": events(m.TRIGGERS, recent, "outcome")}),
        graph("Trigger lag", "Triggers with no answer yet.", "short", {"waiting": f"sum({series(m.TRIGGER_LAG)})"}),
        graph(
            "Workers",
            "Workers that are in their consumer group.",
            "short",
            {"in it": f"sum({series(m.WORKER_IN_GROUP)})"},
        ),
        graph("Results", m.RESULTS.help, "short", {"{{form}}": events(m.RESULTS, recent, "form")}),
        graph("Webhook", m.WEBHOOKS.help, "short", {"{{outcome}}": events(m.WEBHOOKS, recent, "outcome")}),
        graph("Time to a verdict", m.REPLAY_SECONDS.help, "s", quantiles(m.REPLAY_SECONDS)),
        graph("Shadow tasks", m.SHADOW_TASKS.help, "short", {"{{outcome}}": events(m.SHADOW_TASKS, recent, "outcome")}),
        graph("Shadow lag", m.SHADOW_TASK_LAG.help, "short", {"waiting": f"sum({series(m.SHADOW_TASK_LAG)})"}),
    ]


def _variable(name: str, of: str):
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({of}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .current(model.VariableOption(text="All", value="$__all"))
        .multi(True)
        .include_all(True)
        .all_value(".*")
    )


def _as_json(name: str, title: str, panels: list) -> str:
    other = dashboard.DashboardLink("kreplay").type(model.DashboardLinkType.DASHBOARDS).tags(["kreplay"])
    board = (
        dashboard.Dashboard(title)
        .uid(f"kreplay-{name}")
        .tags(["kreplay"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(other.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_variable("namespace", m.RUNS.name))
        .with_variable(_variable("service", f'{m.RUNS.name}{{namespace=~"$namespace"}}'))
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


def dashboards() -> dict[str, str]:
    return {
        "recording": _as_json("recording", "kreplay: is every service being recorded?", recording()),
        "incidents": _as_json("incidents", "kreplay: incidents and replays", incidents()),
    }
