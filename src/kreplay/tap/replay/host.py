"""The start of a replay host: the build's own process, which talks to the controller before the build's first line."""

from __future__ import annotations

import marshal
import os
from collections.abc import Callable

from ..core import channel, limits, settings
from ..core.build import describe_environment
from .fork_server import ForkServer
from .player import Player


def run(install_seams: Callable[[Player], None]) -> None:
    """Returns only in a forked child that has a plan to play. The build's own code runs next."""
    link = int(os.environ.pop(settings.HOST_CHANNEL))
    os.set_inheritable(link, False)
    channel.send(link, os.environ.pop("KREPLAY_HOST_LAYERS", "").split())
    # marshal.loads is safe here: the controller wrote these bytes itself, from validated records.
    setup = marshal.loads(channel.receive(link, limits.FIXTURE_DECOMPRESSED_BYTES))
    channel.send(link, describe_environment(setup["root"], setup["files"]))
    server = ForkServer(link, setup["scratch"])
    probed = None
    if setup.get("probe"):
        from .debug.probes import ProbedPlayer

        probed = ProbedPlayer(setup, server)
    player = probed or Player(setup, server)
    if setup.get("approximate"):
        from .approximate import serve_the_first_consumer

        serve_the_first_consumer(player)
    install_seams(player)
    player.load(server.serve())
    if probed is not None:
        probed.probe.starts()
