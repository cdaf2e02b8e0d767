"""The stand-in for the admin client. It gives the recorded result of each request, and carries out none."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .....core import patching
from ...common import Function, request_for
from ...replaying.client import answer_question
from ...replaying.offline import does_nothing
from ..common import ADMIN_REQUESTS, allow_admin_results, split_future

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


def stand_in(player: Replaying, cimpl: Any) -> type:
    patching.on_import("confluent_kafka.admin", allow_admin_results)

    def with_a_future(name: str) -> Function:
        def method(self: object, /, *arguments: object, **keywords: object) -> None:
            given, future = split_future(arguments)
            request = request_for(name, given, keywords)
            call = player.look_up(request) or player.unanswered(request)
            try:
                result = player.answer(call)
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(result)

        return method

    def with_an_answer(name: str) -> Function:
        def method(self: object, /, *arguments: object, **keywords: object) -> object:
            request, caller = request_for(name, arguments, keywords), sys._getframe(1).f_code.co_filename
            return answer_question(player, request, player.look_up(request, earlier=True), caller)

        return method

    local: dict[str, Function] = {
        "__init__": does_nothing,
        "__enter__": lambda self: self,
        "__exit__": does_nothing,
        "set_sasl_credentials": does_nothing,
        "poll": lambda *_, **__: 0,
    }
    methods = {}
    for name in vars(cimpl._AdminClientImpl):
        if name in local:
            methods[name] = local[name]
        elif not name.startswith("__"):
            methods[name] = with_a_future(name) if name in ADMIN_REQUESTS else with_an_answer(name)
    return type("Admin", (), methods)
