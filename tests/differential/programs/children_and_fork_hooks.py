"""Has state so large that snapshots fork, and would notice any child, SIGCHLD, at-fork hook or finalizer of theirs."""

import itertools
import os
import signal
import sys
import tempfile
import threading
import time

import _consumer

STATE = {number: [number] for number in range(30_000)}
events = tempfile.NamedTemporaryFile()


def note(event):
    with open(events.name, "a") as file:
        print(event, file=file)


class Connection:
    def __del__(self):
        note("closed")


def spin():
    local.connection = Connection()
    while not stop.is_set():  # always wants the GIL, also during a fork
        sum(range(1000))


local, stop = threading.local(), threading.Event()
thread = threading.Thread(target=spin)
thread.start()
os.register_at_fork(
    before=lambda: note("before"), after_in_parent=lambda: note("parent"), after_in_child=lambda: note("child")
)
signal.signal(signal.SIGCHLD, lambda *_: note("SIGCHLD"))

for message in itertools.islice(_consumer.messages(), 20):
    STATE[0].append(message.value())
    time.sleep(0.05)
    try:
        note(os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        pass
stop.set()
thread.join()
sys.stdout.write(events.read().decode())
