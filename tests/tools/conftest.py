import json
import shutil
from pathlib import Path

import pytest
from support.lab import Lab

from kreplay.replay.builds import Build
from kreplay.storage.store import catalog
from kreplay.tools.demo.broker import MockBroker

LEDGER = Path(__file__).parents[2] / "examples" / "ledger"


class Incident:
    """The example ledger's crash, recorded once."""

    def __init__(self, lab):
        self.lab, self.store = lab, lab.store.url
        for topic in ("wallet.events", "wallet.entries", "wallet.refused"):
            lab.broker.create_topic(topic, 1)
        lines = (LEDGER / "events.jsonl").read_bytes().splitlines()
        lab.feed([({"topic": "wallet.events", "key": json.loads(it)["wallet"], "value": it},) for it in lines], False)
        lab.sidecar()
        folder = self.checkout(lab.folder / "recorded")
        self.fixture = lab.fixture(lab.run(Build("ledger", folder, [lab.build("").command[0], "service.py"])))
        self.path = Path(self.store, catalog.key_of(self.fixture.id))

    def checkout(self, folder, fix=None):
        folder.mkdir(exist_ok=True)
        shutil.copy(LEDGER / "service.py", folder)
        shutil.copy((LEDGER / "fixes" / fix if fix else LEDGER) / "wallets.py", folder)
        return folder

    def seq(self, offset):
        steps = enumerate(self.fixture.steps)
        return next(self.fixture.seq_of(at) for at, step in steps if offset in [it.offset for it in step.messages])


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
