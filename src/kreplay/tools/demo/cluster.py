"""The servers and processes that the demo needs: a broker, Redis if it is installed, and kreplay's own commands."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from kreplay.model.errors import Unreachable
from kreplay.storage.journal.streams import RedisJournal
from kreplay.tools.demo.broker import MockBroker

Found = TypeVar("Found")
KREPLAY = (sys.executable, "-m", "kreplay")
_TIMEOUT_SECONDS = 60


class LocalCluster(ExitStack):
    """A context manager. On exit it stops everything that it started, and removes its temporary folder."""

    def __init__(self, topics: list[str]) -> None:
        super().__init__()
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kreplay-demo-")))
        broker = MockBroker()
        self.callback(broker.close)
        for topic in topics:
            broker.create_topic(topic)
        self.address = broker.address
        self._settings: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}
        self._producer = Producer(self._settings)
        self._reader = Consumer({**self._settings, "group.id": "demo", "fetch.wait.max.ms": 10})
        self.callback(self._reader.close)
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        # The user's own KREPLAY_* settings could point the demo at real servers.
        self._environment = {key: value for key, value in os.environ.items() if not key.startswith("KREPLAY_")}
        self._environment |= {"KAFKA_BOOTSTRAP": self.address, "PYTHONDONTWRITEBYTECODE": "1"}

    def start(self, name: str, *command: object, cwd: Path | None = None) -> "subprocess.Popen[bytes]":
        with open(self.scratch / f"{name}.log", "wb") as log:
            process = subprocess.Popen(
                [str(word) for word in command], cwd=cwd or self.scratch, env=self._environment, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def start_daemon(self, name: str, *command: object) -> None:
        """Starts a process that must keep running: `wait_for` raises if it has ended."""
        self._daemons[name] = self.start(name, *command)

    def ask(self, *words: object, cwd: Path | None = None) -> Any:
        """Runs a kreplay command to its end, and returns its JSON."""
        command = [*KREPLAY, str(words[0]), "--json", *map(str, words[1:])]
        done = subprocess.run(command, cwd=cwd or self.scratch, env=self._environment, capture_output=True)
        answer = json.loads(done.stdout)
        if "error" in answer:
            raise Unreachable(f"the demo's {words[0]} failed: {answer['error']['message']}", "Run the demo again.")
        return answer

    def start_redis(self) -> str | None:
        """Returns the server's URL, or None if there is no redis-server on PATH."""
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if program is None:
            return None
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.start_daemon("Redis", program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no")
        url = f"redis://127.0.0.1:{port}/0"

        def answers() -> bool:
            try:
                RedisJournal(url).check()
            except Unreachable:
                return False
            return True

        self.wait_for("Redis", answers)
        return url

    def wait_for(self, what: str, condition: Callable[[], Found | None]) -> Found:
        """Polls `condition` until it returns a true value, and returns that."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (found := condition()):
            for name, process in self._daemons.items():
                if process.poll() is not None:
                    last = (self.scratch / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                    raise Unreachable(f"the demo's {name} has ended: {last}", "Run the demo again.")
            if time.monotonic() > deadline:
                raise Unreachable(f"the demo waited {_TIMEOUT_SECONDS} s for {what}", "Is the machine overloaded?")
            time.sleep(0.02)
        return found

    def send(self, topic: str, value: str, key: str | None = None) -> None:
        self._producer.produce(topic, value, key)
        self._producer.flush(_TIMEOUT_SECONDS)

    def follow(self, topic: str) -> None:
        self._reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def next_message(self, what: str) -> Any:
        """The next JSON message of the topic being followed."""
        return json.loads(self.wait_for(what, lambda: self._reader.poll(0.05)).value() or b"")

    def count(self, topic: str) -> int:
        return int(self._reader.get_watermark_offsets(TopicPartition(topic, 0), _TIMEOUT_SECONDS)[1])
