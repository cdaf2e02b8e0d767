"""When the build's other threads count as being at rest."""

import threading

import pytest
from support.servers import wait_for

from kreplay.tap.core import threads


@pytest.fixture
def only_new_threads(monkeypatch):
    """The test process has threads of its own."""
    earlier, enumerate_all = set(threading.enumerate()), threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: [it for it in enumerate_all() if it not in earlier])


def test_a_thread_that_has_yet_to_get_a_core_is_not_at_rest(only_new_threads):
    may_run, may_end = threading.Event(), threading.Event()

    class Delayed(threading.Thread):
        def _bootstrap(self):
            may_run.wait()
            super()._bootstrap()

    delayed = Delayed(target=may_end.wait)
    starter = threading.Thread(target=delayed.start)
    starter.start()
    try:
        wait_for("the thread's start", lambda: delayed in threading.enumerate())
        assert not any(threads.are_at_rest() for _ in range(50))
        may_run.set()
        wait_for("rest", threads.are_at_rest)
    finally:
        may_run.set()
        may_end.set()
        starter.join()
        delayed.join()
