"""The roots of the state: the build's modules and classes, its running functions, and its `kreplay.state` hooks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..build import OwnCode

StateHooks = dict[str, tuple[Callable[[], object], Callable[[Any], None]]]


class Scope:
    """Named variables. They are copied on creation, because a forked child has no other thread's frames."""

    def __init__(self, label: str, file: str, title: str, variables: dict[str, Any]) -> None:
        self.label, self.file, self.title, self.variables = label, file, title, variables

    def accepts(self, name: str) -> bool:
        return not name.startswith("__")

    def assign(self, values: dict[str, object]) -> None:
        raise NotImplementedError


def _variables(namespace: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in namespace.copy().items()
        if type(name) is str and name[:2] != "__" and not issubclass(type(value), ModuleType)
    }


class _Module(Scope):
    def __init__(self, name: str, file: str, module: ModuleType) -> None:
        self._namespace = object.__getattribute__(module, "__dict__")
        super().__init__(f"module {name}", file, "", _variables(self._namespace))

    def assign(self, values: dict[str, object]) -> None:
        self._namespace.update(values)


class _Class(Scope):
    def __init__(self, module: str, file: str, cls: type) -> None:
        self._class = cls
        data = {
            name: value
            for name, value in _variables(vars(cls)).items()
            if type(value) is FunctionType or not hasattr(type(value), "__get__")
        }
        super().__init__(f"class {module}:{cls.__qualname__}", file, cls.__qualname__, data)

    def assign(self, values: dict[str, object]) -> None:
        for name, value in values.items():
            type.__setattr__(self._class, name, value)


class Frame(Scope):
    def __init__(self, file: str, frame: FrameType, ordinal: int) -> None:
        self._frame = frame
        shared = frame.f_locals
        variables = dict(shared)
        # Before 3.13 the frame keeps this dict, and with it objects that the service has let go of.
        if sys.version_info < (3, 13) and sys.getrefcount(shared) <= 3:
            shared.clear()
        name = frame.f_code.co_name
        super().__init__(f"frame {file}:{name}#{ordinal}", file, f"{name}()", _variables(variables))

    def accepts(self, name: str) -> bool:
        code = self._frame.f_code
        return name in code.co_varnames + code.co_cellvars + code.co_freevars

    def assign(self, values: dict[str, object]) -> None:
        shared = self._frame.f_locals
        shared.update(values)
        if sys.version_info < (3, 13):
            import ctypes

            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self._frame), ctypes.c_int(0))


class HookScope(Scope):
    """What a state hook returns, as the one variable `value`."""

    def __init__(self, name: str, snapshot: Callable[[], object], restore: Callable[[Any], None]) -> None:
        self._restore = restore
        try:
            value = snapshot()
        except Exception as error:
            value = Unreadable(f"its snapshot function raised {type(error).__name__}")
        super().__init__(f"kept {name}", "kreplay.state", name, {"value": value})

    def assign(self, values: dict[str, object]) -> None:
        self._restore(values.get("value", self.variables["value"]))


class Unreadable:
    """Stands for state that could not be read. The snapshot reports it as an omission, with the reason."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def find(code: OwnCode, hooks: StateHooks, tasks: Iterable[Any]) -> list[Scope]:
    scopes: list[Scope] = []
    for name, module in sorted(code.modules().items()):
        if name == "__mp_main__":  # a second name for __main__
            continue
        scope = _Module(name, code.module_file(module) or name, module)
        scopes.append(scope)
        for value in scope.variables.values():
            defined_here = issubclass(type(value), type) and vars(value).get("__module__") == module.__name__
            if defined_here and "_member_map_" not in vars(value):  # an enum's members are constants
                scopes.append(_Class(name, scope.file, value))
    ordinals: dict[tuple[str, str], int] = {}
    for frame in dict.fromkeys(_open_frames(tasks)):
        file = code.name_of(frame.f_code.co_filename)
        if file is not None and frame.f_code.co_flags & 1:  # CO_OPTIMIZED: a function, not a module or class body
            ordinal = ordinals[file, frame.f_code.co_name] = ordinals.get((file, frame.f_code.co_name), -1) + 1
            scopes.append(Frame(file, frame, ordinal))
    scopes += [HookScope(name, *functions) for name, functions in hooks.copy().items()]
    return list({scope.label: scope for scope in scopes}.values())


def _open_frames(tasks: Iterable[Any]) -> Iterator[FrameType]:
    """In an order that replay repeats: threads and tasks as they were started, each from its outermost frame."""
    tops = sys._current_frames()
    threading = sys.modules.get("threading")
    for ident in list(threading._active) if threading else list(tops):
        stack, frame = [], tops.get(ident)
        while frame is not None:
            stack.append(frame)
            frame = frame.f_back
        yield from reversed(stack)
    for task in tasks:
        coroutine = task.get_coro()
        while (frame := getattr(coroutine, "cr_frame", None)) is not None:
            yield frame
            coroutine = coroutine.cr_await
