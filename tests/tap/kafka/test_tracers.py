"""Beside OpenTelemetry and Datadog, the service works and replays, and their headers are no divergence."""

import http.server
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest
from support.clients import with_tracers
from support.lab import BARE_PRELUDE, Recording

SERVICES = {
    "confluent_kafka": """
        import confluent_kafka
        consumer = confluent_kafka.Consumer({**SERVERS, "group.id": IN, "auto.offset.reset": "earliest"})
        producer = confluent_kafka.Producer(SERVERS)
        consumer.subscribe([IN])
        while True:
            if (m := consumer.poll(0.1)) is not None:
                producer.produce(OUT, handle(m.value()))
                producer.flush()
                consumer.commit(m)
    """,
    "aiokafka": """
        import aiokafka, asyncio

        async def main():
            servers = {"bootstrap_servers": SERVERS["bootstrap.servers"]}
            consumer = aiokafka.AIOKafkaConsumer(IN, **servers, group_id=IN, auto_offset_reset="earliest")
            async with consumer, aiokafka.AIOKafkaProducer(**servers) as producer:
                async for m in consumer:
                    await producer.send_and_wait(OUT, handle(m.value))

        asyncio.run(main())
    """,
    "kafka": """
        import kafka
        servers = {"bootstrap_servers": SERVERS["bootstrap.servers"], "api_version": (2, 1)}
        producer = kafka.KafkaProducer(**servers)
        for m in kafka.KafkaConsumer(IN, **servers, group_id=IN, auto_offset_reset="earliest", max_poll_records=1):
            producer.send(OUT, handle(m.value)).get()
    """,
}
HANDLE = """
def handle(value):
    time.sleep(0.03)
    return repr((json.loads(value) + 1, time.time())).encode()
"""
OPENTELEMETRY = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())  # with no exporter
"""
INSTRUMENTORS = {
    "confluent_kafka": "ConfluentKafkaInstrumentor",
    "aiokafka": "AIOKafkaInstrumentor",
    "kafka": "KafkaInstrumentor",
}


class Agent(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST = do_PUT

    def log_message(self, *_):
        pass


@pytest.fixture
def datadog(lab):
    """Its settings, with all that it would send either off or aimed at a server of the test's."""
    folder = Path(lab.enter_context(tempfile.TemporaryDirectory()), "datadog")
    folder.mkdir()
    agent = lab.enter_context(socketserver.ThreadingUnixStreamServer(str(folder / "apm.socket"), Agent))
    threading.Thread(target=agent.serve_forever, daemon=True).start()
    lab.callback(agent.shutdown)
    off = "INSTRUMENTATION_TELEMETRY REMOTE_CONFIGURATION CRASHTRACKING RUNTIME_METRICS TRACE_STATS_COMPUTATION"
    return {
        **{f"DD_{name}_ENABLED": "false" for name in (*off.split(), "SYMBOL_DATABASE_UPLOAD")},
        "DD_TRACE_AGENT_URL": f"unix://{folder}/apm.socket",
        "DD_DOGSTATSD_URL": f"unix://{folder}/dsd.socket",
        "DD_KAFKA_PROPAGATION_ENABLED": "true",
    }


def check(lab, client, setup, env, wrapper=()):
    build = lab.build(SERVICES[client], prelude=setup + BARE_PRELUDE + HANDLE, python=with_tracers())
    plain = list(build.command)
    build.command[:0] = [str(Path(plain[0]).with_name(name)) for name in wrapper]
    lab.sidecar()
    lab.feed(range(30))
    service = lab.run(build, "--window", 4, env=env)
    recording = Recording(lab, lab.fixture(service), build, service, "")
    build.command[:] = plain
    build.environment.update(env)
    report = recording.replay().as_json()
    assert (report["verdict"], report["difference"]) == ("still_failing", None), report
    assert report["outputs"]["compared"] >= 4
    assert "header:traceparent" in report["rules"]
    assert all("traceparent" in dict(message.headers()) for message in lab.read(lab.out))


@pytest.mark.parametrize("client", SERVICES)
def test_opentelemetry_set_up_in_code(lab, client):
    name = INSTRUMENTORS[client]
    setup = f"from opentelemetry.instrumentation.{client} import {name}\n{name}().instrument()\n"
    check(lab, client, OPENTELEMETRY + setup, {})


def test_opentelemetry_by_its_launcher(lab):
    env = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    env["OTEL_PYTHON_TRACER_PROVIDER"] = "sdk_tracer_provider"
    check(lab, "confluent_kafka", "", env, ["opentelemetry-instrument"])


@pytest.mark.parametrize("client", ["confluent_kafka", "aiokafka"])
def test_datadog_set_up_in_code(lab, datadog, client):
    check(lab, client, "import ddtrace.auto\n", datadog)


def test_datadog_by_its_launcher(lab, datadog):
    check(lab, "confluent_kafka", "", datadog, ["ddtrace-run"])
