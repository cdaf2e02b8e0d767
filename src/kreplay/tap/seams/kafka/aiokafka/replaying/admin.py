"""`AIOKafkaAdminClient` in replay. It gives the recorded answer to each request, and carries out none."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from .....core import patching
from ...common import Function, is_async, request_for
from ...python_clients import Response
from ..common import ADMIN_COMMANDS, ADMIN_QUESTIONS

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


def install(player: Replaying) -> None:
    patching.on_import("aiokafka.admin.client", partial(_patch, player))


def _patch(player: Replaying, module: Any) -> None:
    async def answer(
        name: str, _original: Function, _self: object, /, *arguments: object, **keywords: object
    ) -> object:
        if name in ("start", "close"):
            return None
        request = request_for(name, arguments, keywords)
        result = player.answer(player.look_up(request, earlier=name in ADMIN_QUESTIONS) or player.unanswered(request))
        return Response(result) if name in ADMIN_COMMANDS else result

    cls = module.AIOKafkaAdminClient
    for name, method in tuple(vars(cls).items()):
        if is_async(method) and not name.startswith("_"):
            patching.wrap(cls, name)(partial(answer, name))
