"""Protobuf messages, whose fields are held by native code.

A message is stored with its fields as attributes, in Protobuf's JSON form, so that masking and redaction see their
names. Its class is known by the message's full name, since a generated class may not say where it is defined.
"""

from __future__ import annotations

import sys
from importlib import import_module as load
from typing import Any

from .encoding import PLAIN, Encoded, Encoder, Handler
from .shapes import Shape, class_name

PREFIX = "protobuf message:"  # of a shape's name
_WHOLE = "value"  # the one attribute of a well-known type, such as Timestamp, whose JSON form is no object of fields


class Message(Shape):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls)
        self.name = PREFIX + cls.DESCRIPTOR.full_name
        self._is_well_known = cls.DESCRIPTOR.file.package == "google.protobuf"
        self._json = load("google.protobuf.json_format")

    def create(self) -> Any:
        return self.cls()

    def size(self, instance: Any) -> int:
        return int(instance.ByteSize())  # the JSON form is made in Python, at about the cost of an entry for each byte

    def attributes(self, instance: object) -> dict[str, Any]:
        data = self._json.MessageToDict(instance, preserving_proto_field_name=True)
        fields = {_WHOLE: data} if self._is_well_known else data
        return {name: value if type(value) in PLAIN else Encoded(value) for name, value in fields.items()}

    def assign(self, instance: Any, name: str, value: object) -> None:
        self.remove(instance, name)
        self._json.ParseDict(value if self._is_well_known else {name: value}, instance)

    def remove(self, instance: Any, name: str) -> None:
        if self._is_well_known:
            instance.Clear()
        else:
            instance.ClearField(name)


def is_message(cls: type) -> bool:
    return "google.protobuf.message:Message" in map(class_name, cls.__mro__)


class MessageEncoder(Encoder):
    """For state and results. A call's arguments keep the form by which stored fixtures match them."""

    def _handler_for(self, cls: type) -> Handler:
        if not is_message(cls):
            return super()._handler_for(cls)
        shape = Message(cls)
        return lambda value, depth: self.mutable(value, shape, depth)


def shape_named(name: str) -> Message:
    """Raises KeyError unless the build has imported the module that defines this message."""
    pool = sys.modules["google.protobuf.descriptor_pool"].Default()
    descriptor = pool.FindMessageTypeByName(name.removeprefix(PREFIX))
    return Message(load("google.protobuf.message_factory").GetMessageClass(descriptor))
