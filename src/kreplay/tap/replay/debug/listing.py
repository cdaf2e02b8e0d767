"""Lists the state before a step and what the step changed, as paths and values, for `kreplay inspect --state`."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...core.masking import MASK
from ...core.state.scopes import Frame, HookScope, Scope
from ...core.state.walk import FOREIGN, FUNCTION, SCOPE, Walk
from ...core.values.encoding import PLAIN
from .probe import Probe

_MOST_ENTRIES = 2_000_000
_VALUE_CHARS = 400
_CO_OPTIMIZED = 1  # set for a function, and not for the body of a module or class
_NOT_STATE = {"$function", "$class", "$client"}


class StateProbe(Probe):
    _before: dict[str, object] | None = None
    _is_whole = True

    def step_begins(self, index: int) -> None:
        if self._before is not None:
            self._report(self._before, self._entries(self.player.find_scopes()))
        if index == self.settings["step"]:
            self._before = self._entries(self.player.find_scopes())

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        if not fatal or self._before is None:
            return
        # An uncaught exception has closed the frames that held state, but its traceback still has them.
        scopes = {scope.label: scope for scope in self.player.find_scopes()}
        for frame in _frames_of(error):
            file = self.player.code.name_of(frame.f_code.co_filename)
            if file is not None and frame.f_code.co_flags & _CO_OPTIMIZED:
                scope = Frame(file, frame, 0)
                scopes.setdefault(scope.label, scope)
        self._report(self._before, self._entries(list(scopes.values())))

    def _report(self, before: dict[str, object], after: dict[str, object]) -> None:
        wanted, most = self.settings["matching"].lower(), self.settings["most"]
        paths = [path for path in before | after if wanted in path.lower()]
        paths.sort(key=lambda path: path.partition("[")[0])
        changed = [path for path in paths if repr(before.get(path, ...)) != repr(after.get(path, ...))]
        present = [path for path in paths if path in before]
        state = [(path, self._text(before, path)) for path in present[:most]]
        changes = [(path, self._text(before, path), self._text(after, path)) for path in changed[:most]]
        self.tell("state", json.dumps([state, len(present), changes, len(changed), self._is_whole]))
        self.player.server.end()

    def _entries(self, scopes: list[Scope]) -> dict[str, object]:
        walk = Walk(self.player.code, scopes)
        entries: dict[str, object] = {}
        for number, node in walk.nodes.items():
            if node[0] == SCOPE:
                scope = walk.objects[number]
                for name, value in node[1].items():
                    path = f"{scope.file}: {scope.title}.{name}" if scope.title else f"{scope.file}: {name}"
                    if isinstance(scope, HookScope):
                        path = path.removesuffix(".value")
                    if value is not None or not isinstance(scope, HookScope):  # the tap's own hooks give None
                        self._flatten(walk, path, name, value, entries)
        return entries

    def _flatten(self, walk: Walk, path: str, name: Any, value: Any, entries: dict[str, object]) -> None:
        """Add one variable's values to `entries`. An object that it reaches twice is listed once, and then referred to.

        An entry is an encoded value, or a tuple of one text to show as it is.
        """
        queue, first_paths = deque([(path, name, value)]), dict[int, str]()
        while queue and len(entries) < _MOST_ENTRIES:
            path, name, value = queue.popleft()
            if type(value) is dict and "$ref" in value:
                kind, attributes, keys, values = walk.nodes[number := value["$ref"]]
                if kind == FUNCTION or kind.startswith(FOREIGN):
                    continue
                if first_paths.setdefault(number, path) != path:
                    entries[path] = (f"<the same object as {first_paths[number]}>",)
                    continue
                queue.extend((f"{path}.{key}", key, it) for key, it in attributes.items())
                items = values or []
                if isinstance(walk.objects[number], set):
                    queue.extend((f"{path} has {self._shown(it)}", "", True) for it in items)
                else:
                    pairs = zip(keys or range(len(items)), items, strict=True)
                    queue.extend((f"{path}[{self._shown(key)}]", key, it) for key, it in pairs)
                if not attributes and not items:
                    entries[path] = (f"<empty {kind.rpartition(':')[2]}>",)
            elif type(value) is list and any(type(it) not in PLAIN for it in value):
                queue.extend((f"{path}[{at}]", "", it) for at, it in enumerate(value))
            elif type(value) is not dict or _NOT_STATE.isdisjoint(value):
                is_secret = value and type(value) in (str, dict) and type(name) is str
                entries[path] = (MASK,) if is_secret and self.player.masker.is_secret(name) else value
        self._is_whole &= not queue

    def _text(self, entries: dict[str, object], path: str) -> str | None:
        if path not in entries:
            return None
        entry = entries[path]
        return str(entry[0]) if type(entry) is tuple else self._shown(entry)

    def _shown(self, value: object) -> str:
        try:
            text = repr(value if type(value) in PLAIN else self.player.decoder.decode(value))
        except Exception:
            text = ""
        if not text or " object at 0x" in text:  # the encoded form says more than such a repr
            text = json.dumps(value, default=str)
        return text if len(text) <= _VALUE_CHARS else text[: _VALUE_CHARS - 1] + "…"


def _frames_of(error: BaseException | None) -> Iterator[FrameType]:
    traceback = error.__traceback__ if error else None
    while traceback is not None:
        yield traceback.tb_frame
        traceback = traceback.tb_next
