"""Tells kreplay's own KREPLAY_* variables from those that Kubernetes adds for Services.

Every container gets a set of variables for each Service in its namespace. A Service named `kreplay` sets KREPLAY_PORT,
and one named `kreplay-kafka` sets KREPLAY_KAFKA_SERVICE_HOST, and so on. They stay in the environment, since a service
that `kreplay run` starts may need them.
"""

import os
import re

_LINK_NAME = re.compile(r".+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_[0-9]+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)")
_LINK_ADDRESS = re.compile(r"(tcp|udp|sctp)://\S+:[0-9]+")


def is_service_link(name: str, value: str) -> bool:
    """NAME_PORT is also a likely name for a setting, so there the value decides."""
    return bool(_LINK_NAME.fullmatch(name) or (name.endswith("_PORT") and _LINK_ADDRESS.fullmatch(value)))


def with_prefix(prefix: str) -> dict[str, str]:
    """The variables that start with `prefix`, by the rest of their names, without service links."""
    return {
        name.removeprefix(prefix): value
        for name, value in os.environ.items()
        if name.startswith(prefix) and not is_service_link(name, value)
    }
