"""Services whose clocks or threads another library has patched are recorded, and replay."""

import pytest
from support.interpreters import python_with
from support.lab import PRELUDE

PACKAGES = ("confluent-kafka", "eventlet", "gevent", "time-machine")
PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()\n",
    "eventlet": "import eventlet; eventlet.monkey_patch()\n",
    "time-machine": "import time_machine; time_machine.travel(1e9).start()\n",
}
SERVICE = """
import datetime, threading, uuid
total = 0

def add(event):
    global total
    time.sleep(0.001)
    total += event
    out(total, time.time(), datetime.datetime.now(), uuid.uuid4())

for event in events():
    thread = threading.Thread(target=add, args=(event,))
    thread.start()
    thread.join()
"""


@pytest.mark.parametrize("window", [1000, 4])
@pytest.mark.parametrize("library", PATCHES)
def test_it_replays(lab, library, window):
    building = {"prelude": PATCHES[library] + PRELUDE, "python": python_with(*PACKAGES)}
    recording = lab.record(SERVICE, range(30), "--window", window, **building)
    assert recording.check(outputs=4)["improvised_reads"] == 0
    assert "kreplay:" not in recording.service.log
