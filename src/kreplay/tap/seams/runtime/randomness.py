"""Randomness: `os.urandom`, `random`, `secrets` and `uuid`; and the process id and host name, which are as arbitrary.

A `random.Random` of the service's own has only its seed recorded. After that it is state like any other.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

from ...core import patching

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap

_VERSION_4 = 0x4000_8000 << 48  # the version and the variant, as RFC 4122 places them
_RANDOM_BITS = ~(0xF000_C000 << 48) & (1 << 128) - 1


def record(tap: Tap) -> None:
    real_urandom = os.urandom
    patching.replace_builtin(os, "urandom", tap.reader("urandom", real_urandom))
    patching.replace_builtin(os, "getpid", tap.reader("getpid", os.getpid))

    def patch_random(random: Any) -> None:
        shared, draw, real_seed = random._inst, tap.reader("urandom", real_urandom, depth=2), random.Random.seed
        random._urandom = os.urandom
        for name in ("random", "getrandbits"):
            patching.replace_builtin(random, name, tap.reader(name, getattr(shared, name)))
            setattr(shared, name, getattr(random, name))

        def seed(self: Any, a: Any = None, version: int = 2) -> None:
            real_seed(self, int.from_bytes(draw(None, 32), "big") if a is None else a, version)

        random.Random.seed = seed
        tap.state_hooks["random.gauss"] = lambda: shared.gauss_next, MethodType(_set_gauss, shared)

    def patch_uuid(uuid: Any) -> None:
        draw = tap.reader("urandom", real_urandom, depth=2)
        cls, new, from_bytes, unknown = uuid.UUID, object.__new__, int.from_bytes, uuid.SafeUUID.unknown
        set_number, set_safety = vars(cls)["int"].__set__, vars(cls)["is_safe"].__set__

        def uuid4() -> Any:
            """Generate a random UUID."""
            # Past the constructor, whose checks of its arguments cost more than recording the draw does.
            made = new(cls)
            set_number(made, from_bytes(draw(None, 16), "big") & _RANDOM_BITS | _VERSION_4)
            set_safety(made, unknown)
            return made

        def timed(real: Callable[..., Any], version: int) -> Callable[..., Any]:
            read = tap.reader("uuid", lambda call: call().bytes, depth=2)

            def make(*arguments: Any, **keywords: Any) -> Any:
                return uuid.UUID(bytes=read(None, lambda: real(*arguments, **keywords)), version=version)

            return make

        made = {f"uuid{n}": timed(getattr(uuid, f"uuid{n}"), n) for n in (1, 6, 7) if hasattr(uuid, f"uuid{n}")}
        for name, function in {**made, "uuid4": uuid4}.items():
            function.__module__, function.__name__, function.__qualname__ = "uuid", name, name
            setattr(uuid, name, function)

    def patch_socket(socket: Any) -> None:
        patching.replace_builtin(socket, "gethostname", tap.reader("gethostname", socket.gethostname))

    patching.on_import("random", patch_random)
    patching.on_import("uuid", patch_uuid)
    patching.on_import("socket", patch_socket)


def _set_gauss(generator: Any, value: float | None) -> None:
    generator.gauss_next = value


replay = record
