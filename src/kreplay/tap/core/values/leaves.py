"""Library types that are stored by value, such as `Decimal`, and how each is turned into simpler values and back.

Each type is listed by name, so that the tap imports none of them. A seam adds its library's types with `register`.
"""

from __future__ import annotations

from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from importlib import import_module as load
from typing import Any

from .shapes import class_name

ToParts = Callable[[Any], Any]

ENCODERS: dict[str, tuple[str, ToParts]] = {}  # class name → its tag, and a function that gives its parts
DECODERS: dict[str, Callable[[Any], Any]] = {}  # tag → a function that builds the value from its parts
MUTABLE: set[str] = set()  # names of the classes whose instances a snapshot stores through `state.bulk`
_LOADED_ON_DEMAND = ("numpy", "pandas")


class Layout:
    """JSON data that says how to read a value, such as a dtype. Redaction leaves it alone."""

    def __init__(self, data: object) -> None:
        self.data = data


class Raw:
    """The bytes of an array of numbers."""

    def __init__(self, data: memoryview) -> None:
        self.data = data


def load_types_of(package: str) -> None:
    """Register the types of a package that has a module of its own here."""
    if package in _LOADED_ON_DEMAND:
        load(f".{package}_types", __package__)


def is_registered(cls: type) -> bool:
    load_types_of(cls.__module__.partition(".")[0])
    return class_name(cls) in ENCODERS


def register(
    tag: str, classes: str, to_parts: ToParts, from_parts: Callable[[Any], Any], mutable: bool = False
) -> None:
    """Allow a type. `classes` holds its names as `module:qualname`, with spaces between."""
    if mutable:
        MUTABLE.update(classes.split())
    ENCODERS.update(dict.fromkeys(classes.split(), (tag, to_parts)))
    DECODERS[tag] = from_parts


def _by_text(module: str, name: str, *aliases: str) -> None:
    classes = " ".join(f"{home}:{name}" for home in (module, *aliases))
    register(name.lower(), classes, str, lambda text: getattr(load(module), name)(str(text)))


def encode_bytes(data: bytes) -> dict[str, str]:
    try:
        return {"$bytes": data.decode()}
    except UnicodeDecodeError:
        return {"$base64": b2a_base64(data, newline=False).decode()}


def _datetime_parts(value: Any) -> list[Any]:
    zone = value.tzinfo
    if zone is not None and type(zone).__name__ not in ("timezone", "ZoneInfo"):
        zone = load("datetime").timezone(value.utcoffset())
    return [value.replace(tzinfo=None).isoformat(), zone, value.fold]


def _datetime_from_parts(name: str) -> Callable[[Any], Any]:
    return lambda parts: getattr(load("datetime"), name).fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=parts[2])


def _count_parts(counter: Any) -> list[int]:
    return [int(word) for word in repr(counter)[6:-1].split(",")]


DECODERS.update(bytes=str.encode, base64=a2b_base64, raw=a2b_base64, layout=lambda data: data)
register("tuple", "builtins:tuple", list, tuple)
ENCODERS["cachetools.keys:_HashedTuple"] = ENCODERS["builtins:tuple"]  # a cache's key, which equals the plain tuple
register("frozenset", "builtins:frozenset", list, frozenset)
register("complex", "builtins:complex", repr, complex)
register("range", "builtins:range", lambda span: [span.start, span.stop, span.step], lambda parts: range(*parts))
register("count", "itertools:count", _count_parts, lambda parts: load("itertools").count(*parts))
register("datetime", "datetime:datetime", _datetime_parts, _datetime_from_parts("datetime"))
register("time", "datetime:time", _datetime_parts, _datetime_from_parts("time"))
register("date", "datetime:date", str, lambda text: load("datetime").date.fromisoformat(text))
register(
    "timedelta",
    "datetime:timedelta",
    lambda span: [span.days, span.seconds, span.microseconds],
    lambda parts: load("datetime").timedelta(*parts),
)
register(
    "timezone",
    "datetime:timezone",
    lambda zone: list(zone.__getinitargs__()),
    lambda parts: load("datetime").timezone(*parts),
)
register("struct_time", "time:struct_time", list, lambda parts: load("time").struct_time(parts))
register("pattern", "re:Pattern", lambda it: [it.pattern, it.flags], lambda parts: load("re").compile(*parts))
register(
    "logger",
    "logging:Logger logging:RootLogger",
    lambda logger: logger.name,
    lambda name: load("logging").getLogger(name),
)
register(
    "partial",
    "functools:partial",
    lambda it: [it.func, it.args, tuple(it.keywords.items())],
    lambda parts: load("functools").partial(parts[0], *parts[1], **dict(parts[2])),
)
_by_text("decimal", "Decimal")
_by_text("fractions", "Fraction")
_by_text("uuid", "UUID")
_by_text("zoneinfo", "ZoneInfo")
_by_text("pathlib", "PosixPath", "pathlib._local")
_by_text("pathlib", "PurePosixPath", "pathlib._local")
for _name in ("IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network"):
    _by_text("ipaddress", _name)
