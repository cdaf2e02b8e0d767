"""kreplay: a flight recorder for Kafka services.

A service needs none of this to be recorded. These names only add to what the tap finds by itself, and they do
nothing when no tap is running.
"""

from kreplay.api import Env, Handler, capture, effect, invariant, serve, state

__all__ = ["Env", "Handler", "capture", "effect", "invariant", "serve", "state"]
