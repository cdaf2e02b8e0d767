"""Where in a fixture a value occurs, and the interface of the visitors that are given each value with its location."""

import enum
from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

Leaf = TypeVar("Leaf", str, bytes, int, float)
STATE = "state"  # the scope of a snapshot


class Cover(enum.IntEnum):
    """Why all values in a location are replaced. An IntEnum, since that is quicker to hash."""

    NONE = enum.auto()  # they are not, unless they repeat a covered value
    RULE = enum.auto()
    UNREADABLE = enum.auto()  # a rule might apply, but the payload has no names to check; or its topic is left out


class Location(NamedTuple):
    scope: str  # a topic, a kind of call such as "http", or STATE
    from_service: bool  # the service made the value, so it may contain parts of values that the service read
    cover: Cover = Cover.NONE
    path: tuple[str, ...] = ()

    def covered(self, cover: Cover = Cover.RULE) -> "Location":
        return self._replace(cover=cover) if self.cover is Cover.NONE else self


def most_covered(locations: Iterable[Location]) -> Location:
    """The first that a rule covers, or else the very first."""
    return max(locations, key=lambda location: location.cover is not Cover.NONE)


ERROR_TEXT = Location("", from_service=True)  # an error's message or a traceback
NAME = Location("", from_service=False)  # a field's name, which is replaced only if it equals a covered value


class Visitor(Protocol):
    def leaf(self, value: Leaf, location: Location) -> Leaf:
        """Returns the value to keep in this location. Bytes come here only if they are not text."""

    def numeral(self, text: str, location: Location) -> str:
        """The same for a number that is written as text, as in JSON or SQL."""

    def symbol(self, value: str, symbols: list[str], location: Location) -> str:
        """The same for a value that must stay one of a schema's enum symbols."""
