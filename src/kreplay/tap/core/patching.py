"""The few ways in which seams get between a service and what it calls."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import MethodType, ModuleType
from typing import Any

from . import settings

Hook = Callable[[ModuleType], None]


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


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorator: replace a Python function or method. The replacement gets the original as its first argument."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(wrapper, attribute, getattr(original, attribute, None) or getattr(wrapper, attribute))
        vars(wrapper)["__wrapped__"] = original
        if isinstance(owner, ModuleType) and not hasattr(type(original), "__get__"):
            replace_builtin(owner, name, lambda _, *arguments, **keywords: wrapper(*arguments, **keywords))
        else:
            setattr(owner, name, wrapper)

    return replace


def replace_on_type(cls: type, name: str, value: object) -> None:
    """Replace a method of an immutable C type. Swapping the class itself would break pydantic and pandas."""
    import ctypes

    gc.get_referents(cls.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


class _ImportWatcher:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}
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
        for hook in self.hooks.pop(name, ()):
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


def on_import(name: str, hook: Hook) -> None:
    """Call the hook once the service has imported this module, and before anyone takes a name from it."""
    _watcher.hooks.setdefault(name, []).append(hook)
    if name in sys.modules:
        _watcher.run(name, sys.modules[name])
    elif _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
