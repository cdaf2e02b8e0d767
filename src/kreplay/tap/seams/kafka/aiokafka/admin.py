"""The admin client, as far as services use it at start-up: making topics, and asking about them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import limits
from .. import calls

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_PLAIN = ("list_topics", "describe_topics", "describe_cluster", "list_consumer_groups", "list_consumer_group_offsets")
_WITH_A_RESPONSE = ("create_topics", "create_partitions", "delete_topics")


class _Response:
    """Stands for one of the protocol's responses, whose lists of structures are lists of tuples."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.to_object = lambda: fields
        for name, value in fields.items():
            is_table = isinstance(value, list) and all(isinstance(row, dict) for row in value)
            setattr(self, name, [tuple(row.values()) for row in value] if is_table else value)


def record(recorder: Recording, module: Any) -> None:
    cls, made = module.AIOKafkaAdminClient, itertools.count(1)

    def noting(name: str, real: Any) -> Callable[..., Any]:
        async def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            # A framework makes topics for its second subscriber while the first already polls.
            lasting = name in _WITH_A_RESPONSE and next(made) <= limits.LASTING_CALLS_PER_CLIENT
            request = calls.request_for(name, arguments, keywords, lasting)
            try:
                answer = await real(self, *arguments, **keywords)
            except Exception as error:
                recorder.note_call(request, error=error)
                raise
            recorder.note_call(request, answer.to_object() if hasattr(answer, "to_object") else answer)
            return answer

        return calls.named_as(method, real, name)

    for name in filter(vars(cls).__contains__, _PLAIN + _WITH_A_RESPONSE):
        setattr(cls, name, noting(name, getattr(cls, name)))


def replay(player: Replaying, module: Any) -> None:
    cls = module.AIOKafkaAdminClient

    def answering(name: str) -> Callable[..., Any]:
        async def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if name in ("start", "close"):
                return None
            request = calls.request_for(name, arguments, keywords)
            answer = player.answer(player.look_up(request, earlier=name in _PLAIN) or player.unanswered(request))
            return _Response(answer) if name in _WITH_A_RESPONSE else answer

        return method

    for name, real in tuple(vars(cls).items()):
        if calls.is_async(real) and not name.startswith("_"):
            setattr(cls, name, answering(name))
