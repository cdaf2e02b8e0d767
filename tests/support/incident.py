"""One recorded incident of the example service, which many tests share."""

import json
import shutil
from pathlib import Path

from kreplay.replay.builds import Build
from kreplay.storage.store import catalog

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
