"""The pytest plugin behind `make test-fast`: `--fast` leaves out every test that needs a server or a process.

Nothing is listed or marked by hand. A test is skipped at the moment that it, or one of its fixtures, is about to start
a process, bind a socket or start the mock broker.
"""

import sys

import pytest

from kreplay.tools.demo.broker import MockBroker

# Python raises these audit events just before it acts.
_AUDIT_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "socket.bind"}


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Skip each test that needs a server or a process.")


def pytest_configure(config):
    if config.getoption("fast"):
        config.pluginmanager.register(_Skipper())


class _Skipper:
    def __init__(self):
        self._in_test = False
        sys.addaudithook(self._audit)
        MockBroker.__init__ = lambda broker: self._skip()  # its sockets are opened in C, which raises no audit event

    def _audit(self, event, arguments):
        if event in _AUDIT_EVENTS and self._in_test:
            self._skip()

    def _skip(self):
        pytest.skip("needs a server or a process")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self):
        self._in_test = True
        try:
            return (yield)
        finally:
            self._in_test = False

    pytest_runtest_call = pytest_runtest_setup
