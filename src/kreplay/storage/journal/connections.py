"""Turns a journal's URL into a Redis client: for one server, a cluster, or the master that Sentinel names."""

import os
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from kreplay.model.errors import UsageError

FORMS = (
    "redis://[USER:PASSWORD@]HOST:PORT/DB, redis+cluster://HOST:PORT,… or redis+sentinel://HOST:PORT,…/MASTER[/DB]; "
    "rediss in place of redis for TLS. The password may be in KREPLAY_JOURNAL_PASSWORD instead."
)
_PASSWORD = "KREPLAY_JOURNAL_PASSWORD"
_TIMEOUT_SECONDS = 3
_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss", "unix": "unix"}
_PORTS = {"": 6379, "cluster": 6379, "sentinel": 26379}


class Location:
    def __init__(self, url: str) -> None:
        """Raises UsageError, which quotes nothing of the URL, since it may hold a password."""
        try:
            self._parse(url.strip())
        except (ValueError, TypeError, LookupError, redis.RedisError):
            hint = f"Write {FORMS} Percent-encode / ? # and @ in a password."
            raise UsageError("the journal's URL is not one that Redis takes", hint) from None

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        scheme, _, self._kind = parts.scheme.partition("+")
        credentials, at, hosts = parts.netloc.rpartition("@")
        if "@" in parts.path + parts.query + parts.fragment or ("," in hosts and not self._kind):
            raise ValueError
        self.address = f"{parts.scheme}://{hosts}{parts.path}"  # without credentials
        nodes = [urlsplit("//" + host.strip()) for host in hosts.split(",")]
        self._nodes = [(node.hostname or "localhost", node.port or _PORTS[self._kind]) for node in nodes]
        self._master, path = "", parts.path
        if self._kind == "sentinel":
            self._master, _, database = path.strip("/").partition("/")
            path = "/" + database
        is_numbered = scheme == "unix" or int(path.strip("/") or 0) >= 0
        if self._kind not in _PORTS or not is_numbered or (self._kind == "sentinel" and not self._master):
            raise ValueError
        self._url = f"{_SCHEMES[scheme]}://{credentials}{at}{nodes[0].netloc}{path}?{parts.query}"
        options = self._options()
        if self._kind == "cluster" and options.get("db"):
            raise ValueError
        # Builds a connection without opening it, to find an unknown option now.
        known = {name: value for name, value in options.items() if not name.startswith("sentinel_")}
        redis.ConnectionPool(**known).make_connection()

    def _options(self) -> dict[str, Any]:
        timeouts = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
        given: Any = parse_url(self._url)  # type: ignore[no-untyped-call]
        if "password" not in given and (password := os.environ.get(_PASSWORD)):
            # With the user named, Redis also accepts the password while it does not yet ask for one.
            given = {"username": "default", **given, "password": password}
        # One retry, for a connection that went stale; every command that a journal sends is safe to repeat.
        return {**timeouts, **given, "retry": Retry(NoBackoff(), 1)}

    def connect(self) -> Any:
        """For a cluster this blocks, and raises while no node answers."""
        options = self._options()
        if not self._kind:
            return redis.Redis(connection_pool=redis.ConnectionPool(**options))
        del options["host"]
        options.pop("port", None)
        if options.pop("connection_class", None):
            options["ssl"] = True
        if self._kind == "cluster":
            options.pop("db", None)
            nodes = [ClusterNode(*node) for node in self._nodes]  # type: ignore[no-untyped-call]
            return RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)
        own = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        shared = {name: value for name, value in options.items() if name.startswith(("ssl", "socket_", "retry"))}
        sentinel: Any = Sentinel(self._nodes, sentinel_kwargs=shared | own)
        return sentinel.master_for(self._master, **options)
