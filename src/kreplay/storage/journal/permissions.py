"""The Redis commands that each part of kreplay sends, as an ACL rule and as a check of a server.

The check sends each command in its most demanding form, to keys of its own. It asks for no version, because hosted
servers often refuse INFO, and compatible ones report a version that says little.
"""

from typing import Any, Literal

import redis

from kreplay.model.errors import Unreachable

Part = Literal["sidecar", "worker", "reader"]  # a reader is `capture`, or a `shadow` of live traffic
_TEXT, _SET, _STREAM = (f"kreplay:{{probe}}:{name}" for name in ("text", "set", "stream"))
_PROBES: dict[str, tuple[str | int, ...]] = {
    "set": (_TEXT, 1, "EX", 60),
    "get": (_TEXT,),
    "sadd": (_SET, 1),
    "smembers": (_SET,),
    "srem": (_SET, 1),
    "xadd": (_STREAM, "*", "entry", 1),
    "expire": (_STREAM, 60),
    "xlen": (_STREAM,),
    "xtrim": (_STREAM, "MINID", "0-1"),  # MINID came with Redis 6.2
    "xrange": (_STREAM, "(0-1", "+", "COUNT", 1),  # and so did the exclusive bound
    "xrevrange": (_STREAM, "+", "-", "COUNT", 1),
    "del": (_STREAM,),
}
_NEW_IN_6_2 = ("xtrim", "xrange")
COMMANDS: dict[Part, tuple[str, ...]] = {
    "sidecar": ("set", "sadd", "srem", "xadd", "expire", "xlen", "xtrim", "del"),
    "worker": ("set", "get", "smembers", "srem", "expire", "xrange", "xrevrange"),
    "reader": ("get", "smembers", "srem", "xrange", "xrevrange"),
}


def acl_rule(part: Part) -> str:
    """The least that the part needs on one server, in database 0."""
    return " ".join(["~kreplay:*", *(f"+{name}" for name in COMMANDS[part])])


def check(client: Any, address: str, part: Part) -> None:
    """Raises Unreachable if the server is too old or its ACL too narrow, and the client's error for any other fault."""
    with client.pipeline(transaction=False) as pipeline:
        for name in COMMANDS[part]:
            pipeline.execute_command(name.upper(), *_PROBES[name])
        replies = dict(zip(COMMANDS[part], pipeline.execute(raise_on_error=False), strict=True))
    errors = {name: reply for name, reply in replies.items() if isinstance(reply, Exception)}
    if denied := [name for name, error in errors.items() if isinstance(error, redis.exceptions.NoPermissionError)]:
        message = f"Redis at {address} does not allow this user {', '.join(denied).upper()} on kreplay's keys"
        raise Unreachable(message, f"Give it the ACL rule `{acl_rule(part)}`.")
    for name, error in errors.items():
        if name in _NEW_IN_6_2 and type(error) is redis.ResponseError and _is_syntax_error(error):
            raise Unreachable(f"Redis at {address} is older than 6.2", "Use Redis 6.2 or later, or Valkey.")
    if errors:
        raise next(iter(errors.values()))


def _is_syntax_error(error: Exception) -> bool:
    return "syntax error" in str(error) or "Invalid stream ID" in str(error)
