"""The few ways in which seams get between a service and what it calls."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from types import MethodType, ModuleType
from typing import Any

from . import settings
from .guard import Guard

Function = Callable[..., Any]
Hook = Callable[[ModuleType], None]

_CO_COROUTINE = 0x80
# The guard of the seam that is being installed. The import hooks that the seam adds meanwhile get the same one.
_installing: ContextVar[Guard | None] = ContextVar("kreplay_installing", default=None)


class _Owner:
    """What a wrapper is bound to. It copies and pickles as the module, so the wrapper does as the builtin did."""

    def __init__(self, module: ModuleType) -> None:
        self._name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, (self._name,)


def replace_builtin(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    """Put a wrapper, whose first argument is unused, in place of a module's builtin.

    A plain function would bind as a method where code keeps it on a class, as `logging` does with
    `time.localtime`. A method that is already bound does not, and is as quick to call.
    """
    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__module__, wrapper.__doc__ = module.__name__, getattr(module, name).__doc__
    setattr(module, name, MethodType(wrapper, _Owner(module)))


def wrap(owner: object, name: str, guard: Guard | None = None) -> Callable[[Function], None]:
    """Decorator: replace a function or method. The replacement gets the original as its first argument.

    While recording, give the seam's guard. The replacement must then call the original once and return its result.
    A replacement that is a coroutine function gives a wrapper that is one too.
    """

    def replace(replacement: Function) -> None:
        original = getattr(owner, name)
        wrapper = _make_wrapper(replacement, original, guard)
        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(wrapper, attribute, getattr(original, attribute, None) or getattr(wrapper, attribute))
        vars(wrapper)["__wrapped__"] = original
        if isinstance(owner, ModuleType) and not hasattr(type(original), "__get__"):
            replace_builtin(owner, name, lambda _, /, *arguments, **keywords: wrapper(*arguments, **keywords))
        else:
            setattr(owner, name, wrapper)

    return replace


def _make_wrapper(replacement: Function, original: Function, guard: Guard | None) -> Function:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if guard is None:
            return replacement(original, *arguments, **keywords)
        return guard.call(replacement, original, *arguments, **keywords)

    async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
        if guard is None:
            return await replacement(original, *arguments, **keywords)
        return await guard.call_async(replacement, original, *arguments, **keywords)

    return async_wrapper if _is_coroutine_function(replacement) else wrapper


def _is_coroutine_function(function: Function) -> bool:
    """As `inspect` tells it, which takes too long to import."""
    code = getattr(getattr(function, "func", function), "__code__", None)  # `func` is a partial's function
    return code is not None and bool(code.co_flags & _CO_COROUTINE)


def replace_on_type(cls: type, name: str, value: object) -> None:
    """Replace a method of an immutable C type. Swapping the class itself would break pydantic and pandas."""
    import ctypes

    gc.get_referents(cls.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


class _ImportWatcher:
    def __init__(self) -> None:
        self.hooks: dict[str, list[tuple[Hook, Guard | None]]] = {}
        self.strict = False
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.hooks or name in self._searching:
            return None
        self._searching.add(name)  # other tools' finders delegate too, and may come back here
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec

    def run(self, name: str, module: ModuleType) -> None:
        for hook, guard in self.hooks.pop(name, ()):
            if guard is not None:
                install(guard, hook, module)
                continue
            try:
                hook(module)
            except Exception as error:
                if self.strict:
                    raise
                settings.warn(f"not recording {name}: {error!r}")


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        assert spec is not None
        if spec.loader is self:  # type: ignore[comparison-overlap]
            spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _watcher.run(spec.name, module)


_watcher = _ImportWatcher()


def fail_closed() -> None:
    """In replay, a seam that cannot be put in place must stop the build."""
    _watcher.strict = True


def install(guard: Guard, function: Callable[..., None], /, *arguments: object) -> None:
    """Call a function that installs a seam. If it fails, or later one of its import hooks does, the guard is told."""
    token = _installing.set(guard)
    try:
        guard.run(function, *arguments)
    finally:
        _installing.reset(token)


def on_import(name: str, hook: Hook, guard: Guard | None = None) -> None:
    """Call the hook once the service has imported this module, and before anyone takes a name from it.

    Give the guard only for a hook that is added after its seam was installed.
    """
    _watcher.hooks.setdefault(name, []).append((hook, guard or _installing.get()))
    if name in sys.modules:
        _watcher.run(name, sys.modules[name])
    elif _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
