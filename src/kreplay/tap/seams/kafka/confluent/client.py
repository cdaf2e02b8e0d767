"""What confluent-kafka's consumers, producers and admin clients share: their settings and their callbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import calls

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

SETTINGS_CALLBACKS = ("error_cb", "stats_cb", "throttle_cb", "on_commit")


def settings_from(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """Empty when they are malformed; the real client will then say what is wrong."""
    if len(arguments) > 1 or not all(isinstance(given, dict) for given in arguments):
        return {}
    return {**(arguments[0] if arguments else {}), **keywords}


def callbacks_in(settings: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    return {name: settings[name] for name in SETTINGS_CALLBACKS if callable(settings.get(name))}


def complete(player: Replaying, stand_in: Any, real: type) -> None:
    """Give a stand-in class every other method of the real one."""
    for name, method in vars(real).items():
        if not name.startswith("__") and not hasattr(stand_in, name):
            is_harmless = name == "set_sasl_credentials"
            setattr(stand_in, name, (lambda *_: None) if is_harmless else calls.answering(player, name, method))
    if hasattr(real, "__enter__"):
        stand_in.__enter__ = lambda self: self
        stand_in.__exit__ = lambda self, *_: getattr(self, "close", lambda: None)() and None
