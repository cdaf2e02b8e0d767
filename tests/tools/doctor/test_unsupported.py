import confluent_kafka
import pytest
from support.servers import wait_for

WAIT = "\nprint('running', flush=True)\nimport time; time.sleep(60)"


def gauge(lab, client):
    labels = {"service": "tiny", "client": client}
    return lab.sidecar().metrics.registry.get_sample_value("kreplay_unsupported_clients", labels)


def start(lab, body, libraries=None, files=None):
    """`libraries` stand in for installed ones: the tap goes by a module's name and version alone."""
    (folder := lab.folder / "libraries").mkdir()
    for name, version in (libraries or {}).items():
        (folder / f"{name}.py").write_text(f"__version__ = {version!r}")
    service = lab.run(lab.build(body + WAIT, prelude="", files=files), env={"PYTHONPATH": str(folder)})
    service.wait_for_line("running")
    return service


@pytest.mark.parametrize(
    ("module", "version", "client"),
    [
        ("pykafka", "2.8.0", "pykafka"),
        ("aiokafka", "0.7.2", "aiokafka"),
        ("confluent_kafka", "1.9.2", "confluent-kafka"),
        ("confluent_kafka", "3.0.0rc1", "confluent-kafka"),
    ],
)
def test_a_warning_and_a_metric_for_as_long_as_the_process_lives(lab, module, version, client):
    service = start(lab, f"import {module}", {module: version})
    assert f"kreplay: {client} {version} is not supported" in service.log
    wait_for("the gauge, from a sidecar that started later", lambda: gauge(lab, client) == 1)
    service.stop()
    wait_for("the gauge's fall", lambda: gauge(lab, client) == 0)
    assert not list(lab.spool.glob("*.unsupported"))


def test_a_supported_client_and_a_module_of_the_services_own_are_not_warned_of(lab):
    service = start(lab, "import confluent_kafka, kafka", files={"kafka.py": "__version__ = '0.1'"})
    assert "not supported" not in service.log
    assert not list(lab.spool.glob("*.unsupported"))


@pytest.mark.skipif(not hasattr(confluent_kafka, "ShareConsumer"), reason="this confluent-kafka has no share groups")
def test_a_share_consumer_works_and_is_warned_of(lab):
    body = "from confluent_kafka import ShareConsumer\n"
    body += f"consumer = ShareConsumer({{'bootstrap.servers': '{lab.broker.address}', 'group.id': 'g'}})"
    assert "ShareConsumer is not supported" in start(lab, body).log
    wait_for("the gauge", lambda: gauge(lab, "confluent-kafka ShareConsumer") == 1)
