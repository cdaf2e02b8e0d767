"""How confluent-kafka's clients take their settings and callbacks, and what its admin client answers with."""

from __future__ import annotations

import sys
from typing import Any

from ....core.values.shapes import LIBRARY_CLASSES, class_name
from ..common import REBALANCE_CALLBACKS, Arguments, Function, Keywords, Settings

# Callbacks that are given as settings. Unlike a rebalance callback, they do not get the client as an argument.
SETTINGS_CALLBACKS = ("error_cb", "stats_cb", "throttle_cb", "on_commit")
# The real `produce` ignores `on_delivery` whenever `callback` is given, even as None.
NOT_GIVEN: Any = object()

# These get a future, which librdkafka's own thread completes. Requests that carry credentials are not among them.
ADMIN_REQUESTS = """
    create_topics delete_topics create_partitions describe_configs describe_topics describe_cluster
    list_consumer_groups describe_consumer_groups list_consumer_group_offsets list_offsets
""".split()  # noqa: SIM905
_ADMIN_RESULT_MODULES = (
    *(f"confluent_kafka.admin._{name}" for name in ("cluster", "config", "group", "listoffsets", "metadata", "topic")),
    "confluent_kafka._model",
)


def settings_from(arguments: Arguments, keywords: Keywords) -> Settings:
    """The arguments of a client's constructor. Empty if they are malformed; the real client then says what is wrong."""
    if len(arguments) > 1 or not all(isinstance(given, dict) for given in arguments):
        return {}
    return {**(arguments[0] if arguments else {}), **keywords}


def call_constructor(real: Function, arguments: Arguments, keywords: Keywords) -> object:
    """The real constructors take an empty `**keywords` for settings, so they would accept a call that gives none."""
    return real(*arguments, **keywords) if keywords else real(*arguments)


def callbacks_in(settings: Settings) -> dict[str, Function]:
    return {name: settings[name] for name in SETTINGS_CALLBACKS if callable(settings.get(name))}


def subscribe_arguments(arguments: Arguments, keywords: Keywords) -> Keywords:
    """All by name."""
    return dict(zip(("topics", *REBALANCE_CALLBACKS), arguments, strict=False)) | keywords


def batch_defaults(settings: Settings, arguments: Arguments, keywords: Keywords) -> tuple[int, Function | None]:
    """From the optional arguments of `produce_batch`: the partition and the callback of entries that name none."""
    given = dict(zip(("partition", "callback", "on_delivery"), arguments, strict=False)) | keywords
    return given.get("partition", -1), given.get("callback") or given.get("on_delivery") or settings.get("on_delivery")


def is_too_large(error: object) -> bool:
    """For a `KafkaError` or a `KafkaException`."""
    return "MSG_SIZE_TOO_LARGE" in str(error)


def allow_admin_results(_admin: object) -> None:
    """Let records hold the admin client's results. They are plain classes that only hold attributes."""
    for name, module in sys.modules.copy().items():
        if name.startswith(_ADMIN_RESULT_MODULES):
            plain = (value for value in vars(module).values() if type(value) is type and value.__bases__ == (object,))
            LIBRARY_CLASSES.update(cls for cls in map(class_name, plain) if cls.startswith(_ADMIN_RESULT_MODULES))


def split_future(arguments: Arguments) -> tuple[Arguments, Any]:
    """The arguments of an admin request, and the future that comes last among them, if there is one."""
    has_future = bool(arguments) and hasattr(arguments[-1], "set_result")
    return (arguments[:-1], arguments[-1]) if has_future else (arguments, None)
