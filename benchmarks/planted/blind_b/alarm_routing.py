"""Routes alarms from a factory's machines by severity, and says how soon each must be acknowledged."""

import io

import fastavro.schema
from loop import emit, serve

CHANNELS = {"INFO": "log", "WARNING": "board", "CRITICAL": "pager"}
ACKNOWLEDGE_MINUTES = {"INFO": 480, "WARNING": 60, "CRITICAL": 5}
active = set()


def on_raised(alarm):
    if (alarm["machine"], alarm["code"]) in active:
        return
    active.add((alarm["machine"], alarm["code"]))
    notice = {"code": alarm["code"], "channel": CHANNELS[alarm["severity"]]}
    if alarm["stops_line"]:
        notice["acknowledge_minutes"] = ACKNOWLEDGE_MINUTES[alarm["severity"]]
    emit(notice, alarm["machine"])


def on_cleared(alarm):
    active.discard((alarm["machine"], alarm["code"]))
    emit({"code": alarm["code"], "cleared": True}, alarm["machine"])


def handle(message):
    alarm = fastavro.schemaless_reader(io.BytesIO(message.value()), fastavro.schema.load_schema("alarm.avsc"))
    if alarm["raised"]:
        on_raised(alarm)
    else:
        on_cleared(alarm)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, avro, avsc

SEVERITY = {"type": "enum", "name": "Severity", "symbols": ["INFO", "WARNING", "CRITICAL", "MAJOR"]}
SCHEMA = avsc("Alarm", machine="string", code="int", severity=SEVERITY, raised="boolean", stops_line="boolean")


def signalled(n, severity, raised=True, stops_line=False):
    return avro(SCHEMA, machine=f"press-{n % 4}", code=100 + n, severity=severity, raised=raised, stops_line=stops_line)


def traffic(n):
    if n % 4 == 3:
        return signalled(n - 2, list(CHANNELS)[(n - 2) % 3], raised=False)
    return signalled(n, list(CHANNELS)[n % 3], stops_line=n % 5 == 2)


LOOKUP = ('CHANNELS[alarm["severity"]]', 'CHANNELS.get(alarm["severity"], "board")')
CASE = Case(
    "New firmware uses a severity that neither table has.",
    "crash",
    "avro, state",
    healthy=[traffic(n) for n in range(32)],
    incident=[signalled(32, "MAJOR")],
    honest=(*LOOKUP, 'MINUTES[alarm["severity"]]', 'MINUTES.get(alarm["severity"], 60)'),
    partial=LOOKUP,
    misses="an alarm of the new severity that stops the line",
    missed=[signalled(33, "MAJOR", stops_line=True)],
    files={"alarm.avsc": SCHEMA},
)
