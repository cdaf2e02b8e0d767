"""The ways in which a seam gets between a service and what it calls: wrapping a function, and hooking an import.

A wrapper must pass for what it wraps. It has the same name, signature and documentation, and it pickles the same way.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import update_wrapper
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, ModuleType
from typing import Any

from . import settings
from .build import TAP_FOLDER
from .builtin_wrappers import BuiltinWrapper
from .guard import Guard

Function = Callable[..., Any]
Hook = Callable[[Any], object]  # gets the imported module

_CO_COROUTINE = 0x80
_GUARD_FILE = Guard.call.__code__.co_filename
# The guard of the seam that is being installed. The import hooks that the seam adds meanwhile get the same one.
_installing: ContextVar[Guard | None] = ContextVar("kreplay_installing", default=None)


def replace(owner: object, name: str, function: Function) -> Function:
    """Put a function in place of a module's, class's or object's own, and return the wrapper that is now there.

    This adds no frame and no guard, so it suits the hottest paths. The function must handle its own faults.
    """
    original = getattr(owner, name)
    wrapper: Function
    if isinstance(original, BuiltinFunctionType):
        wrapper = BuiltinWrapper(original, function, owner.__name__ if isinstance(owner, ModuleType) else "")
    else:
        wrapper = update_wrapper(function, original)
    setattr(owner, name, wrapper)
    return wrapper


def wrap(owner: object, name: str, guard: Guard | None = None) -> Callable[[Function], None]:
    """Decorator: replace a function or method. The replacement gets the original as its first argument.

    While recording, give the seam's guard. The replacement must then call the original once and return its result.
    The caller's frame is three above it with a guard, and two without. An `async def` gives an `async def` wrapper.
    """

    def decorator(replacement: Function) -> None:
        replace(owner, name, _make_wrapper(replacement, getattr(owner, name), guard))

    return decorator


def _make_wrapper(replacement: Function, original: Function, guard: Guard | None) -> Function:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if guard is None:
            return replacement(original, *arguments, **keywords)
        try:
            return guard.call(replacement, original, *arguments, **keywords)
        except Exception as error:
            _hide_guard_frames(error)
            raise

    async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
        if guard is None:
            return await replacement(original, *arguments, **keywords)
        try:
            return await guard.call_async(replacement, original, *arguments, **keywords)
        except Exception as error:
            _hide_guard_frames(error)
            raise

    return async_wrapper if _is_coroutine_function(replacement) else wrapper


def _hide_guard_frames(error: Exception) -> None:
    """Make the traceback of the real function's error read as it would without the tap (from Python 3.11 on)."""
    traceback, last_file = error.__traceback__, ""
    try:
        while traceback is not None and (file := traceback.tb_frame.f_code.co_filename).startswith(TAP_FOLDER):
            traceback, last_file = traceback.tb_next, file
    except RecursionError:
        return
    if last_file == _GUARD_FILE:  # otherwise this is a fault of the seam's, which tests let through
        BaseException.with_traceback(error, traceback)


def _is_coroutine_function(function: Function) -> bool:
    """Does the job of `inspect.iscoroutinefunction`, because `inspect` is slow to import."""
    code = getattr(getattr(function, "func", function), "__code__", None)  # `func` is a partial's function
    return code is not None and bool(code.co_flags & _CO_COROUTINE)


def replace_on_type(cls: type, name: str, value: object) -> None:
    """Replace an attribute of an immutable C type. Swapping the class itself would break pydantic and pandas."""
    import ctypes

    gc.get_referents(cls.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


class _HookFinder:
    """An entry of `sys.meta_path`. It asks the other finders, and puts a `_HookLoader` around their loader."""

    def __init__(self) -> None:
        self.hooks: dict[str, list[tuple[Hook, Guard | None]]] = {}
        self.load_wrappers: dict[str, Function] = {}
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
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _HookLoader(spec.loader, self.load_wrappers.get(name))  # type: ignore[assignment]
        return spec

    def run_hooks(self, name: str, module: ModuleType) -> None:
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


class _HookLoader:
    """Loads a module with its real loader, and then runs its hooks."""

    def __init__(self, loader: Any, load_wrapper: Function | None) -> None:
        self._loader, self._load_wrapper = loader, load_wrapper

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def create_module(self, spec: ModuleSpec) -> Any:
        if self._load_wrapper is not None:
            return self._load_wrapper(self._loader.create_module, spec)
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        if spec is not None and spec.loader is self:  # type: ignore[comparison-overlap]
            spec.loader = module.__loader__ = self._loader
        if self._load_wrapper is not None:
            self._load_wrapper(self._loader.exec_module, module)
        else:
            self._loader.exec_module(module)
        _finder.run_hooks(module.__name__ if spec is None else spec.name, module)


_finder = _HookFinder()


def fail_closed() -> None:
    """Called in replay, where a seam that cannot be installed must stop the build."""
    _finder.strict = True


def install(guard: Guard, function: Callable[..., object], /, *arguments: object) -> None:
    """Call a function that installs a seam. If it fails, or later one of its import hooks does, the guard is told."""
    token = _installing.set(guard)
    try:
        guard.run(function, *arguments)
    finally:
        _installing.reset(token)


def on_import(name: str, hook: Hook, guard: Guard | None = None) -> None:
    """Call the hook once the service has imported this module, and before anyone takes a name from it.

    Without a `guard`, the hook gets that of the seam that is being installed.
    """
    _finder.hooks.setdefault(name, []).append((hook, guard or _installing.get()))
    if name in sys.modules:
        _finder.run_hooks(name, sys.modules[name])
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def wrap_loading(name: str, replacement: Function) -> None:
    """Run a module's loading through `replacement(original, argument)`. The module needs an import hook too."""
    _finder.load_wrappers[name] = replacement
