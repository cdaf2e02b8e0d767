"""Creates, in replay, the objects of libraries' classes that `library_objects` allows."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec

from ..values import protobuf_types
from ..values.decoding import Decoder, Unrestorable
from ..values.shapes import LIBRARY_CLASSES, Shape, class_name, shape_of
from . import library_objects


class LibraryDecoder(Decoder):
    def shape(self, name: str) -> Shape:
        module, _, qualname = name.partition(":")
        if (
            name in self._shapes
            or name in LIBRARY_CLASSES
            or name.startswith(protobuf_types.PREFIX)
            or self._is_own(module)
        ):
            return super().shape(name)
        if not library_objects.may_create(name):
            flag = f"--env {library_objects.ALLOWED_VARIABLE}={name}"
            raise Unrestorable(f"a {module}.{qualname}, a library's class that replay creates only with {flag}")
        cls = self._find(name, import_module(module))
        if not (isinstance(cls, type) and class_name(cls) == name and library_objects.is_written_in_python(cls)):
            raise Unrestorable(f"a {name}, which is not plain data")
        self._shapes[name] = shape_of(cls)
        return self._shapes[name]

    def _is_own(self, module: str) -> bool:
        """A module that cannot be found counts too: a fix may have removed it."""
        if module in sys.modules:
            return self.code.owns_module(module)
        package = module.partition(".")[0]
        return self._would_be_own(package) or not (package.isidentifier() and find_spec(package))
