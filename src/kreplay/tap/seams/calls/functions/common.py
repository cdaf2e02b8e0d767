"""The CALL records of functions that the user names.

    seam       "effect" for `@kreplay.effect`, and "boundary" for `--boundary`
    operation  the effect's name, or the function's qualified name
    request    for an effect, a list of the arguments; for a boundary, a `BoundaryRequest`
    answer     the result, which may be a handle or a stream
    error      the exception

A handle is an instance of a class that `--boundary` names, if it is not plain data: a connection, say. It is stored as
`{"$handle": "module:Class"}`, and in replay it is an instance whose `__init__` has not run. A stream is a generator.
It is stored as `{"$stream": [items, cut, whether it is async]}`, with the items that the service took in that step.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from fnmatch import filter as matching
from functools import partial
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any, TypedDict

from ....core import patching, settings, wire
from ....core.boundaries import Target
from ....core.patching import Function
from ....core.values.encoding import OTHER, Encoded
from ....core.values.shapes import class_name
from ..boundary.common import READ, SETUP, WRITE, Boundary, Invocation, Method, encode, kind_by_name
from ..common import EncodedRequest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

HANDLE, STREAM = "$handle", "$stream"
SAME_INSTANCE = "self"  # the handle that a method returns is the one that it was called on
_SETUP_METHODS = {"__init__", "__enter__", "__aenter__", "connect", "open", "login", "cursor", "session"}
_SETUP_METHODS |= {"__exit__", "__aexit__", "close", "aclose", "disconnect"}
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class BoundaryRequest(TypedDict, total=False):
    arguments: dict[str, object]  # by name
    of: object  # for a method of a handle: the operation and the request of the call that returned that handle


class Effects(Boundary):
    """A call's arguments are the effect's name and then its own arguments, as `kreplay.api` lists them."""

    seam = "effect"
    method = Method(None, "effect", READ, lambda: None)

    def describe(self, call: Invocation) -> EncodedRequest[Any]:
        name, arguments = call.arguments
        return EncodedRequest(self.seam, name, self.tap.masker.data(encode(self.tap.encoder, arguments)))


def _is_immutable(owner: object) -> bool:
    """Whether it is a class written in C. Its plain methods can be replaced, but not `__init__` and the like."""
    return isinstance(owner, type) and bool(owner.__flags__ & _IMMUTABLE_TYPE)


class Named(Boundary):
    """The functions and methods that `--boundary` names."""

    seam = "boundary"

    def __init__(self, tap: Tap) -> None:
        super().__init__(tap)
        self.classes: dict[str, type] = {}  # those whose instances may be handles, by name
        self._origins: dict[int, tuple[Encoded, object]] = {}  # by a living handle's id: the call that returned it

    def patch_on_import(self, target: Target, wrapper: Callable[[Method], Function]) -> None:
        def patch(module: ModuleType) -> None:
            found = list(self._methods_of(module, target))
            if not found:
                settings.warn(f"--boundary {target} matches no function or method, so it records nothing")
            for method, decorator in found:
                owner: Any = method.owner
                replace = patching.replace_on_type if _is_immutable(owner) else setattr
                replace(owner, method.name, decorator(wrapper(method)))

        patching.on_import(target.module, patch)

    def _methods_of(self, module: ModuleType, target: Target) -> Iterator[tuple[Method, Function]]:
        """Each with the decorator that it needs again once it is wrapped."""
        *path, glob = target.name.split(".")
        owner: Any = module
        for part in path:
            if (owner := getattr(owner, part, None)) is None:
                return
        is_class = isinstance(owner, type)
        # The nearest definition of each name, before any descriptor has bound it
        scopes = reversed(owner.__mro__[:-1]) if is_class else [owner]
        members = {name: member for scope in scopes for name, member in vars(scope).items()}
        for name in matching(list(members), glob):
            member = members[name]
            if name.startswith("_") and (_is_immutable(owner) or not (name == glob or name in _SETUP_METHODS)):
                continue
            if is_class and isinstance(member, classmethod | staticmethod):
                yield Method(owner, name, self._kind(target, name), member.__func__), type(member)
            elif isinstance(member, FunctionType | MethodDescriptorType) or (name == glob and callable(member)):
                yield Method(owner, name, self._kind(target, name), member), lambda function: function
        if is_class:
            self.classes[class_name(owner)] = owner

    @staticmethod
    def _kind(target: Target, name: str) -> str:
        is_named_with_kind = target.kind and target.name.endswith("." + name)
        if name in _SETUP_METHODS and not is_named_with_kind:
            return SETUP
        return {"read": READ, "write": WRITE, "setup": SETUP}.get(target.kind) or kind_by_name(name)

    def describe(self, call: Invocation) -> EncodedRequest[Any] | None:
        method = call.method
        owner: Any = method.owner
        has_instance = isinstance(owner, type) and not isinstance(vars(owner).get(method.name), staticmethod)
        data: BoundaryRequest = {}
        # Settings and addresses differ between machines, and hold credentials. So does the error that `__exit__` gets.
        if method.kind is not SETUP or method.name not in _SETUP_METHODS:
            data["arguments"] = call.by_name(skipped=int(has_instance))
        if has_instance and call.arguments and id(call.arguments[0]) in self._origins:
            data["of"] = self._origins[id(call.arguments[0])][0]
        return self.request(f"{owner.__name__.rpartition('.')[2]}.{method.name}", method.kind, data)

    def handle_name(self, call: Invocation, result: object) -> str | None:
        """None if the result is no handle."""
        if not isinstance(result, tuple(self.classes.values())):
            return None
        if call.arguments and result is call.arguments[0]:
            return SAME_INSTANCE
        is_plain_data = OTHER.encode() not in wire.encode(self.tap.encoder.encode(result))
        return None if is_plain_data else class_name(type(result))

    def handle_class(self, name: str) -> type | None:
        """Only a named class or one of its subclasses is ever built."""
        module, _, qualified = name.partition(":")
        found: Any = sys.modules.get(module)
        for part in qualified.split("."):
            found = getattr(found, part, None)
        return found if isinstance(found, type) and issubclass(found, tuple(self.classes.values())) else None

    def remember_origin(self, call: Invocation, handle: object) -> None:
        """A handle is known by how it was got, since a replay from a snapshot gets its handles at other moments."""
        request, key = call.request, id(handle)
        if type(handle).__weakrefoffset__ and isinstance(request.data, dict) and "arguments" in request.data:
            reference = weakref.ref(handle, partial(self._origins.pop, key))
            self._origins[key] = Encoded([request.operation, request.data["arguments"]]), reference
