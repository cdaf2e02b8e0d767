"""Runs the constructor of a kafka-python client as far as it goes without a connection."""

from __future__ import annotations

import sys
from typing import Any

from ...common import Arguments, Function, Settings
from ...replaying.offline import NeedsNetwork, needs_network

_API_VERSION = (2, 6)  # the real client asks the broker


def configure(real_init: Function, instance: Any, arguments: Arguments, settings: Settings) -> None:
    """The real constructor checks the settings and fills `instance.config`, and then asks for its network client."""
    offline: Settings = {"metric_reporters": []}
    if "kafka_client" in instance.DEFAULT_CONFIG:
        offline["kafka_client"] = needs_network
    else:  # 2.0.2 takes the class from its module
        vars(sys.modules[real_init.__module__])["KafkaClient"] = needs_network
    try:
        real_init(instance, *arguments, **settings | offline)
    except NeedsNetwork:
        instance.config |= {name: settings.get(name, instance.DEFAULT_CONFIG[name]) for name in offline}
    instance.config["api_version"] = _API_VERSION
    instance._closed = False
