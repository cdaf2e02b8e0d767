"""Starts a host: the build's own process, which talks to the controller before the build's first line runs."""

from __future__ import annotations

import os
from collections.abc import Callable

from ..core import channel, limits, settings
from ..core.build import describe_environment
from ..core.host_protocol import ProbeSettings, Setup
from ..core.real import getpid
from .fork_server import ForkServer
from .observer import Observer
from .player import Player
from .sandbox import LAYERS


def run(install_seams: Callable[[Player], None]) -> None:
    """Returns only in a forked child that has a plan to play. The build's own code runs next."""
    link = int(os.environ.pop(settings.HOST_CHANNEL))
    os.set_inheritable(link, False)
    channel.send(link, os.environ.pop(LAYERS, "").split())
    setup = Setup.from_wire(channel.receive(link, limits.FIXTURE_DECOMPRESSED_BYTES))
    channel.send(link, describe_environment(setup.root, setup.files))
    server = ForkServer(link, setup.scratch)
    player = Player(setup, server)
    if setup.probe:
        player.reporter.observer = _make_probe(player, setup.probe)
    install_seams(player)
    player.playback.load(server.serve())
    player.process_id = getpid()
    player.reporter.observer.starts()


def _make_probe(player: Player, wanted: ProbeSettings) -> Observer:
    from .debug import console, editor, listing, probe

    classes = {"pdb": console.ConsoleProbe, "editor": editor.EditorProbe, "state": listing.StateProbe}
    return classes.get(wanted["kind"], probe.Probe)(player, wanted)
