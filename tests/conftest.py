import logging
import os

import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from hypothesis import HealthCheck, settings
from support.incident import Incident
from support.lab import Lab
from support.servers import Minio, Redis

from kreplay.infra import logs
from kreplay.tools.demo.broker import MockBroker

pytest_plugins = ["support.fast"]

# CI always draws the same examples, so that a change fails only for its own faults. Elsewhere each run draws new ones,
# and a failure prints how to repeat it. --hypothesis-profile chooses by hand.
settings.register_profile(
    "fresh", derandomize=False, print_blob=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck)
)
settings.register_profile("seeded", settings.get_profile("fresh"), derandomize=True, database=None)
settings.load_profile("seeded" if os.environ.get("CI") else "fresh")
settings.register_profile("quick", settings.default, max_examples=15)  # for `make test-fast`
logs.configure(level=logging.WARNING)


class RealBroker:
    def __init__(self, address):
        self.address = address
        self._admin = AdminClient({"bootstrap.servers": address})

    def create_topic(self, name, partitions=1):
        self._admin.create_topics([NewTopic(name, partitions)])[name].result(30)


@pytest.fixture(scope="session")
def broker():
    """The mock cluster, or the broker that KREPLAY_TEST_BOOTSTRAP names."""
    address = os.environ.get("KREPLAY_TEST_BOOTSTRAP")
    return RealBroker(address) if address else MockBroker()


@pytest.fixture
def lab(tmp_path, broker):
    with Lab(tmp_path, broker) as opened:
        yield opened


@pytest.fixture
def own_broker_lab(tmp_path):
    """For tests that use fixed topic names, or that make the broker misbehave. Always the mock cluster."""
    own = MockBroker()
    with Lab(tmp_path, own) as opened:
        yield opened
    own.close()


@pytest.fixture
def redis(lab):
    return Redis(lab)


@pytest.fixture
def minio(lab):
    return Minio(lab)


@pytest.fixture(scope="session")
def incident(tmp_path_factory):
    broker = MockBroker()
    with Lab(tmp_path_factory.mktemp("incident"), broker) as lab:
        yield Incident(lab)
    broker.close()


@pytest.fixture
def repo(incident, tmp_path):
    """The ledger as it failed."""
    return incident.checkout(tmp_path / "repo")
