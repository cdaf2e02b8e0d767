"""Binds Studio's port and runs uvicorn. Only serving needs the `studio` extra, so those imports are deferred."""

import socket
import threading
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from kreplay.infra.addresses import EVERY_ADDRESS, host_to_bind
from kreplay.model.errors import UsageError
from kreplay.replay.builds import Build
from kreplay.server.jobs.dispatch import ThreadDispatcher, TopicDispatcher
from kreplay.server.jobs.service import open_job_service
from kreplay.server.studio.access import Tokens
from kreplay.server.studio.service import Studio
from kreplay.storage.store.objects import Store

DEFAULT_ADDRESS = "127.0.0.1:8470"
_CONNECTIONS = 512


def open_studio(
    store: Store, builds: Mapping[str, Build], allowed: Iterable[str] = (), topic: TopicDispatcher | None = None
) -> Studio:
    """Without `topic`, Studio runs jobs itself, starting with those that an earlier process left unfinished."""
    jobs = open_job_service(store, builds, allowed, topic)
    if isinstance(jobs.dispatch, ThreadDispatcher):
        jobs.dispatch.resume()
    return Studio(jobs)


class Server:
    """The constructor checks the settings and binds the port, so that mistakes show before any slow start-up."""

    def __init__(self, address: str, tokens: Path | None = None, hosts: Iterable[str] = ()) -> None:
        if not (find_spec("starlette") and find_spec("uvicorn")):
            raise UsageError("Studio needs the extra `studio`", "In kreplay's folder, run: pip install '.[studio]'")
        from kreplay.server.studio.guard import Guard, is_loopback

        host, _, port = address.strip().lower().removeprefix("http://").rstrip("/").rpartition(":")
        host = host_to_bind(host)
        if not port.isdecimal() or len(port) > 5 or int(port) > 65535:
            raise UsageError(f"{address[:80]!r} is not an address to listen on", f"Write it as {DEFAULT_ADDRESS}.")
        hosts = [name for text in hosts for name in text.split(",") if name.strip()]
        if tokens is None and (hosts or not is_loopback(host)):
            what = "answering to another host name" if is_loopback(host) else f"listening on {host}"
            raise UsageError(
                f"{what} would show recorded messages to anyone", "Add --tokens FILE, or listen on loopback only."
            )
        self._guard = Guard(Tokens(tokens) if tokens else None, [host, *hosts])
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, int(port)), family=family, dualstack_ipv6=host == EVERY_ADDRESS)
        except OSError as error:
            raise UsageError(f"cannot listen on {address}: {error.strerror}", "Choose another with --listen.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def serve(self, studio: Studio, stop: threading.Event) -> None:
        import uvicorn

        from kreplay.server.studio.app import create_app

        studio.incidents.warm()
        config = uvicorn.Config(
            create_app(studio, self._guard),
            log_level="error",
            access_log=False,  # a search query may hold recorded text
            server_header=False,
            lifespan="off",
            ws="none",
            limit_concurrency=_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        # Outside the main thread, uvicorn installs no signal handlers of its own.
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        thread.start()
        while thread.is_alive() and not stop.wait(0.2):
            pass
        server.should_exit = True
        thread.join()
