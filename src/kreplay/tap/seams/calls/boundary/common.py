"""How a seam says which methods of a library are recorded, and what identifies a call to them."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from fnmatch import filter as matching
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ....core import limits, wire
from ....core.patching import Function
from ....core.values.encoding import PLAIN, Encoder
from ..common import EncodedRequest, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

# The kinds of method. A write is compared like an output. An answer to SETUP is lasting, and is not compared.
READ, WRITE, SETUP = "read", "write", "setup"
# A CALL in the prologue with this seam says that the run recorded the boundary that its request names.
DECLARATION = "boundary_declared"

_READING_VERBS = (
    "check|count|describe|download|exists|fetch|find|get|has|head|is|list|load|look|lookup|peek|query|read|retrieve"
    "|scan|search|select|watch"
)
_CO_COROUTINE = 0x80
_QUICK_DEPTH = 4


class Methods(NamedTuple):
    """One line of a boundary's table. Each kind lists names of methods, or globs, with spaces between."""

    owner: str  # "module:Class"
    reads: str = ""
    writes: str = ""
    setup: str = ""


class Method:
    """One function or method that is recorded."""

    def __init__(self, owner: object, name: str, kind: str, original: Function) -> None:
        self.owner, self.name, self.kind, self.original = owner, name, kind, original  # the owner is a class or module
        codes = list(_codes_of(original))
        self.is_async = any(code.co_flags & _CO_COROUTINE for code in codes)
        self.parameters: tuple[str, ...] = codes[-1].co_varnames[: codes[-1].co_argcount] if codes else ()


def _codes_of(function: object) -> Iterator[Any]:
    """The code of a function, and of each function that it decorates."""
    while function is not None:
        if hasattr(function, "__code__"):
            yield function.__code__
        function = getattr(function, "__wrapped__", None)


class Invocation:
    """One call that the service makes."""

    __slots__ = ("arguments", "keywords", "leave", "method", "request")
    request: EncodedRequest[Any]
    leave: Callable[[], None] | None  # while recording: ends the hiding of what happens inside the call

    def __init__(self, method: Method, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.method, self.arguments, self.keywords = method, arguments, keywords  # a method's instance comes first

    def by_name(self, skipped: int = 1) -> dict[str, Any]:
        """The arguments after the instance, so that a build may pass one by position or by name."""
        names = self.method.parameters
        named = dict(zip(names[skipped:], self.arguments[skipped:], strict=False)) | self.keywords
        if rest := self.arguments[max(len(names), skipped) :]:
            named["*"] = list(rest)
        return dict(sorted(named.items()))


class Boundary:
    """What both sides know about one library. The seam's CALL records have the name `seam`."""

    seam = ""
    table: tuple[Methods, ...] = ()
    hides_inner_calls = True  # what happens inside a call is not recorded, since a replay does not run it

    def __init__(self, tap: Tap) -> None:
        self.tap = tap

    def methods(self) -> Iterator[Method]:
        """Those of the table that the installed version of the library has."""
        for line in self.table:
            module, _, class_name = line.owner.partition(":")
            owner = getattr(sys.modules.get(module), class_name, None)
            for kind, globs in ((READ, line.reads), (WRITE, line.writes), (SETUP, line.setup)):
                for glob in globs.split() if owner is not None else ():
                    for name in matching(dir(owner), glob):
                        yield Method(owner, name, kind, getattr(owner, name))

    def describe(self, call: Invocation) -> EncodedRequest[Any] | None:
        """Called before the call is made, since that may change its arguments. None leaves the call to the library."""
        raise NotImplementedError

    def request(self, operation: str, kind: str, arguments: object, sent: bytes | None = None) -> EncodedRequest[Any]:
        """Encodes and masks the arguments. What is past the size limit is compared by its digest."""
        masker = self.tap.masker
        data = masker.data(encode(self.tap.encoder, arguments))
        if len(encoded := wire.encode(data)) > limits.CALL_REQUEST_BYTES:
            data = digest(encoded)
        if sent is not None and len(sent) > limits.CALL_REQUEST_BYTES:
            sent = digest(sent).encode()
        return EncodedRequest(self.seam, operation, data, kind is WRITE, kind is SETUP, sent)


def encode(encoder: Encoder, value: Any, depth: int = 0) -> Any:
    """Gives what `encoder.encode` does, several times as quickly for the small dicts and lists that most calls have."""
    cls = type(value)
    if depth < _QUICK_DEPTH and cls is list:
        if PLAIN.issuperset(map(type, value)):
            return value.copy()
        return [item if type(item) in PLAIN else encode(encoder, item, depth + 1) for item in value]
    if depth < _QUICK_DEPTH and cls is dict:
        data = value.copy()
        for key, item in data.items():
            if type(key) is not str or key[:1] == "$":
                return encoder.encode(value, depth)
            if type(item) not in PLAIN:
                data[key] = encode(encoder, item, depth + 1)
        return data
    return encoder.encode(value, depth)


@lru_cache(limits.REMEMBERED_TEXTS)
def kind_by_name(name: str) -> str:
    """For APIs that have too many methods to list. `GetObject` and `find_user` read; anything in doubt writes."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    starts_as_read = re.match(rf"(batch_|transact_)?({_READING_VERBS})(_|$)", words)
    return READ if starts_as_read and not re.search("_(or|and)_|^check_(in|out)", words) else WRITE
