"""Applies a snapshot to the replayed build, at its first poll. What does not fit is reported as an omission."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from ..build import OwnCode, file_of, source_of
from ..values import protobuf_types
from ..values.decoding import Unrestorable
from ..values.defaults import add_defaults
from ..values.shapes import Mapping, Set, Shape, shape_of
from . import bulk
from .library_decoding import LibraryDecoder
from .scopes import Frame, HookScope, Scope
from .walk import FOREIGN, FUNCTION, ROOT, SCOPE, Walk, code_checksum

Change = dict[str, Any]
_MADE_FROM_OTHER_NODES = FUNCTION, bulk.VIEW  # a function needs its cells, and a view its array


class _Omitted(Unrestorable):
    """The snapshot has already named this as an omission."""


class Merge(LibraryDecoder):
    def __init__(self, code: OwnCode, snapshot: str, omit: Callable[[str, str], None]) -> None:
        super().__init__(code)
        body = json.loads(snapshot)
        self._changes: dict[int, Change] = {int(number): change for number, change in body["nodes"].items()}
        self._places = {int(number): tuple(place) for number, place in body["places"].items()}
        self._omit = omit
        self._objects: dict[int, Any] = {}
        self._live_numbers: dict[int, int | None] = {}

    def apply(self, find_scopes: Callable[[], list[Scope]]) -> None:
        for number, (parent, label, _) in self._places.items():
            if parent == ROOT and label.startswith("module "):
                with self._omitting_on_error(number):
                    self.own_module(label.removeprefix("module "))
        self._live = Walk(self.code, find_scopes())
        for number in self._places:
            if (live := self._locate(number)) is not None:
                self._objects[number] = self._live.objects[live]
            elif _matters(self._changes.get(number)):
                self._omit(self._name(number), "this build has nothing of that name at its first poll")
        new = [(number, change) for number, change in self._changes.items() if change.get("new")]
        for number, change in sorted(new, key=lambda pair: pair[1]["class"].startswith(_MADE_FROM_OTHER_NODES)):
            with self._omitting_on_error(number):
                self._objects[number] = self._create(change)
        found = [(number, change) for number, change in reversed(self._changes.items()) if number in self._objects]
        for number, change in sorted(found, key=self._restore_order):
            with self._omitting_on_error(number):
                self._change(number, self._objects[number], change)

    def _create(self, change: Change) -> object:
        name = change["class"]
        if name == FUNCTION:
            return self._function(change)
        return bulk.create(change, self) if name.startswith(bulk.PREFIX) else self.shape(name).create()

    def _restore_order(self, pair: tuple[int, Change]) -> int:
        """Plain objects come first, then the dicts and sets that hash them, then the state hooks that receive them."""
        target = self._objects[pair[0]]
        return 2 if isinstance(target, HookScope) else isinstance(target, dict | set)

    def tagged(self, tag: str, parts: Any) -> Any:
        if tag == "$ref" and parts in self._objects:
            return self._objects[parts]
        if tag == "$ref" and parts in self._places:
            raise Unrestorable(f"{self._name(parts)}, which this build does not have")
        if tag in ("$ref", "$other"):
            raise _Omitted
        return super().tagged(tag, parts)

    @contextmanager
    def _omitting_on_error(self, number: int, label: str = "") -> Iterator[None]:
        try:
            yield
        except _Omitted:
            pass
        except Unrestorable as what:
            self._omit(self._name(number, label), f"it holds {what}")
        except Exception as error:
            self._omit(self._name(number, label), f"it does not fit this build: {error}")

    def _name(self, number: int, labels: str = "") -> str:
        """A node's name for reports, as `Walk.describe` gives it. A new object is named by what refers to it."""
        holders = {} if number in self._places else self._holders
        while number in holders and number not in self._places and len(labels) < 200:
            number, label = holders[number]
            labels = label + labels
        while number in self._places and self._places[number][0] != ROOT and len(labels) < 400:
            number, label, _ = self._places[number]
            labels = label + labels
        scope = self._objects.get(number)
        if isinstance(scope, Scope):
            return f"{scope.file}: {(scope.title + labels).lstrip('.')}"
        return str(self._places[number][1] if number in self._places else "an object") + labels

    @cached_property
    def _holders(self) -> dict[int, tuple[int, str]]:
        holders: dict[int, tuple[int, str]] = {}
        for number, change in self._changes.items():
            parts = {f".{name}": value for name, value in change.get("attributes", {}).items()}
            for label, value in {**parts, "[…]": [change.get("keys"), change.get("values")]}.items():
                for held in re.findall(r'"\$ref": (\d+)', json.dumps(value)):
                    holders.setdefault(int(held), (number, label))
        return holders

    def _locate(self, number: int) -> int | None:
        if number == ROOT:
            return ROOT
        if number not in self._live_numbers:
            self._live_numbers[number] = None
            parent, label, nth = self._places[number]
            live_parent = self._locate(parent)
            found = None if live_parent is None else self._live.numbers.get((live_parent, label, nth))
            if found is None and parent == ROOT and label.startswith("frame "):
                found = self._renamed_frame(number)
            self._live_numbers[number] = found
        return self._live_numbers[number]

    def _renamed_frame(self, number: int) -> int | None:
        """A fix may rename a function. Take a running one that has most of the recorded variables."""
        names = {*self._changes.get(number, {}).get("attributes", ())}
        names |= {label[1:] for parent, label, _ in self._places.values() if parent == number}
        recorded = {label for parent, label, _ in self._places.values() if parent == ROOT}
        for live, scope in self._live.objects.items():
            unclaimed = isinstance(scope, Frame) and scope.label not in recorded
            if unclaimed and 2 * sum(map(scope.accepts, names)) > len(names):
                return live
        return None

    def _decoded(self, number: int, change: Change) -> dict[str, Any]:
        values = {}
        for name, data in change.get("attributes", {}).items():
            with self._omitting_on_error(number, f".{name}"):
                values[name] = self.decode(data)
        return values

    def _change(self, number: int, target: Any, change: Change) -> None:
        if change["class"].startswith(bulk.PREFIX):
            bulk.restore(target, change["class"] if change.get("new") else self._live_name(number), change, self)
            return
        values = self._decoded(number, change)
        if change["class"] == SCOPE:
            for name in values.keys() - target.variables.keys() - {*change.get("fresh", ())}:
                self._omit(self._name(number, f".{name}"), "this build has nothing of that name at its first poll")
            target.assign({name: value for name, value in values.items() if target.accepts(name)})
        elif change["class"] == FUNCTION:
            for name in ("__defaults__", "__kwdefaults__"):
                setattr(target, name, values.get(name, getattr(target, name)))
            vars(target).update({name: value for name, value in values.items() if name[0] not in "<_"})
        else:
            self._change_object(number, target, change, values)

    def _change_object(self, number: int, target: Any, change: Change, values: dict[str, Any]) -> None:
        shape = self.shape(change["class"]) if change.get("new") else self._live_shape(number, target)
        for name, value in values.items():
            with self._omitting_on_error(number, f".{name}"):
                shape.assign(target, name, value)
        for name in change.get("unset", ()):
            shape.remove(target, name)
        if "keys" in change:
            self._change_entries(number, target, shape, change)
        elif "values" in change:
            items = [item for (item,) in self._decoded_rows(number, change["values"])]
            shape.fill(target, items)
            if isinstance(shape, Set) and list(target) != items:
                self._omit(self._name(number), "the set is whole, but its order of iteration differs")
        if change.get("new"):
            add_defaults(target, shape, self.code)

    def _live_name(self, number: int) -> str:
        """The class name of the node that the replayed build has at this node's place."""
        name, *_ = self._live.nodes[self._live_numbers[number] or 0]
        return name

    def _live_shape(self, number: int, target: object) -> Shape:
        if self._live_name(number).startswith((FOREIGN, FUNCTION, SCOPE, bulk.PREFIX)):
            raise TypeError(f"it is now a {type(target).__name__}")
        cls = type(target)
        return protobuf_types.Message(cls) if protobuf_types.is_message(cls) else shape_of(cls)

    def _change_entries(self, number: int, target: Any, shape: Shape, change: Change) -> None:
        if not isinstance(shape, Mapping):
            raise TypeError(f"it is now a {type(target).__name__}")
        for (key,) in self._decoded_rows(number, change.get("removed", [])):
            shape.base.pop(target, key, None)
        for key, value in self._decoded_rows(number, change["keys"], change["values"]):
            shape.base.__setitem__(target, key, value)
        for (key,) in self._decoded_rows(number, change.get("order", [])):
            if shape.base.__contains__(target, key):
                shape.base.__setitem__(target, key, shape.base.pop(target, key))

    def _decoded_rows(self, number: int, *columns: list[Any]) -> list[Any]:
        """Rows of decoded values. A row that cannot be restored is left out and reported."""
        try:
            return list(zip(*map(self.decode, columns), strict=True))
        except Unrestorable:
            rows = []
            for row in zip(*columns, strict=True):
                with self._omitting_on_error(number, "[…]"):
                    rows.append(self.decode(list(row)))
            return rows

    def _function(self, change: Change) -> FunctionType:
        """A closure or lambda made after the first poll. Its code comes from the build, found by name."""
        attributes = change["attributes"]
        module_name, qualname, checksum = attributes["__code__"].split(":")
        module = self.own_module(module_name)
        candidates = [compile(source_of(file_of(module)), file_of(module), "exec", dont_inherit=True)]
        for name in qualname.replace(".<locals>", "").split("."):
            inner = (constant for code in candidates for constant in code.co_consts if isinstance(constant, CodeType))
            candidates = [code for code in inner if code.co_name == name]
        matching = [code for code in candidates if str(code_checksum(code)) == checksum][:1] or candidates
        if len(matching) != 1:
            raise Unrestorable(f"the function {qualname}, which this build does not have")
        cells = tuple(self.decode(attributes[f"<{name}>"]) for name in matching[0].co_freevars)
        return FunctionType(matching[0], vars(module), closure=cells)


def _matters(change: Change | None) -> bool:
    """Whether to report a place that the build lacks. A function that only gained local variables does not matter."""
    if change is None:
        return False
    return change["class"] != SCOPE or bool(change.get("attributes", {}).keys() - {*change.get("fresh", ())})
