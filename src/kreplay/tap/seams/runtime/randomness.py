"""The seam for random draws: `os.urandom`, `random`, `secrets` and `uuid`. Also the process id and the host name.

Recording and replay install the same wrappers, and `Tap.reader` either records a value or serves a recorded one.
Where the original would see a mock, such as one of `os.urandom`, the wrapper calls the original.

Of a `random.Random` that the service makes, only the seed is recorded. From then on it is state like any other.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching, real
from ...core.guard import Guard, strict_guard
from ...core.patching import Function

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.tap import Tap

_GUARD = "randomness"
_VERSION_4 = 0x4000_8000 << 48  # the version and the variant, where RFC 4122 puts them
_RANDOM_BITS = ~(0xF000_C000 << 48) & (1 << 128) - 1


def record(recorder: Recording) -> None:
    _install(recorder, recorder.guard(_GUARD))


def replay(player: Tap) -> None:
    _install(player, strict_guard(_GUARD))


def _install(tap: Tap, guard: Guard) -> None:
    def wrap_as_read(name: str, module: ModuleType) -> Function:
        return patching.replace(module, name, tap.reader(name, getattr(module, name)))

    wrapped_urandom = wrap_as_read("urandom", os)
    wrap_as_read("getpid", os)
    patching.on_import("socket", partial(wrap_as_read, "gethostname"))
    patching.on_import("random", partial(_patch_shared_generator, tap))
    patching.on_import("random", partial(_patch_seed, tap, guard))
    patching.on_import("uuid", partial(_patch_uuid4, tap, guard, wrapped_urandom))
    patching.on_import("uuid", partial(_patch_timed_uuids, tap))


def _patch_shared_generator(tap: Tap, random: Any) -> None:
    """The functions of `random` are methods of one generator, and all of them draw through these two."""
    shared, class_attributes = random._inst, vars(random.Random)

    def make_method(name: str) -> Function:
        read = tap.reader(name, getattr(shared, name), depth=2)

        def method(*arguments: Any, **keywords: Any) -> Any:
            if name not in class_attributes:
                return read(*arguments, **keywords)
            # The service has patched `Random` itself. This wrapper is on the instance, and would hide that.
            patched = class_attributes[name]
            if hasattr(type(patched), "__get__"):
                patched = patched.__get__(shared, type(shared))
            return patched(*arguments, **keywords)

        return method

    for name in ("random", "getrandbits"):
        patching.replace(random, name, tap.reader(name, getattr(random, name)))
        patching.replace(shared, name, make_method(name))
    random._urandom = os.urandom  # in case `random` was imported before the tap
    tap.state_hooks["random.gauss"] = lambda: shared.gauss_next, partial(setattr, shared, "gauss_next")


def _patch_seed(tap: Tap, guard: Guard, random: ModuleType) -> None:
    original, draw, from_bytes = random.Random.seed, tap.reader("urandom", real.urandom, depth=2), int.from_bytes

    def seed(self: object, a: Any = None, version: Any = 2) -> None:
        if a is None:
            try:
                a = from_bytes(draw(32), "big")
            except Exception as error:
                guard.fault(error)
        original(self, a, version)

    patching.replace(random.Random, "seed", seed)


def _quickest_urandom() -> Callable[[int], bytes]:
    """For up to 256 bytes. `os.getrandom` makes the system call that `os.urandom` makes, but keeps the GIL."""
    try:
        if sys.platform == "linux":
            os.getrandom(1, os.GRND_NONBLOCK)  # once this works, the call never waits
            return os.getrandom
    except (AttributeError, OSError):  # some builds of Python lack it, and a sandbox may forbid it
        pass
    return real.urandom


def _patch_uuid4(tap: Tap, guard: Guard, wrapped_urandom: Function, uuid: ModuleType) -> None:
    original, draw = uuid.uuid4, tap.reader("urandom", _quickest_urandom(), depth=2, size=16)
    cls, from_bytes, unknown = uuid.UUID, int.from_bytes, uuid.SafeUUID.unknown
    # The constructor's argument checks cost more than recording the draw does. This class has none, and is mutable.
    draft = type("UUID", (cls,), {"__slots__": (), "__init__": object.__init__, "__setattr__": object.__setattr__})

    def uuid4() -> Any:
        try:
            if uuid.os.urandom is wrapped_urandom and uuid.UUID is cls:
                made = draft()
                made.int = from_bytes(draw(16), "big") & _RANDOM_BITS | _VERSION_4
                made.is_safe = unknown
                made.__class__ = cls
                return made
        except Exception as error:
            guard.fault(error)
        return original()

    patching.replace(uuid, "uuid4", uuid4)


def _patch_timed_uuids(tap: Tap, uuid: ModuleType) -> None:
    """These depend on the clock, the network card and a counter, so the whole result is recorded."""
    read = tap.reader("uuid", lambda generate: generate(), depth=2)

    def make_wrapper(original: Function, version: int) -> Function:
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            made = None

            def generate() -> Any:
                nonlocal made
                return (made := original(*arguments, **keywords)).bytes

            recorded = read(generate)  # in replay, `generate` is not called
            return uuid.UUID(bytes=recorded, version=version) if made is None else made

        return wrapper

    for version in (1, 6, 7):
        if hasattr(uuid, name := f"uuid{version}"):
            patching.replace(uuid, name, make_wrapper(getattr(uuid, name), version))
