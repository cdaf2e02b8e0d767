"""The CALL record of one Redis command. Each command of a pipeline is a call of its own.

operation  the command
request    its arguments, with bytes as text where they are text
answer     the reply as the client returned it; or "bytes" or "text", if the reply is in `received`
error      the client's exception
"""

from __future__ import annotations

from collections.abc import Sequence
from marshal import dumps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.guard import Guard
from ....core.masking import MASK
from ....core.patching import Function
from ....core.values.encoding import PLAIN
from ..boundary.common import Boundary, Invocation, Methods
from ..common import EncodedRequest, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

LOCK_TOKEN = "<the lock's token>"  # stands for the token that the client draws at random for each lock
# Any other command counts as a write.
READS = frozenset(
    """
    BF.EXISTS BF.MEXISTS BITCOUNT BITFIELD_RO BITPOS CF.EXISTS DBSIZE DUMP ECHO EVAL_RO EVALSHA_RO EXISTS EXPIRETIME
    FCALL_RO FT.AGGREGATE FT.INFO FT.SEARCH GEODIST GEOHASH GEOPOS GEORADIUS_RO GEOSEARCH GET GETBIT GETRANGE HEXISTS
    HGET HGETALL HKEYS HLEN HMGET HPTTL HRANDFIELD HSCAN HSTRLEN HTTL HVALS INFO JSON.ARRLEN JSON.GET JSON.MGET
    JSON.OBJKEYS JSON.TYPE KEYS LCS LINDEX LLEN LPOS LRANGE MEMORY MGET OBJECT PEXPIRETIME PFCOUNT PING PTTL RANDOMKEY
    SCAN SCARD SCRIPT SDIFF SINTER SINTERCARD SISMEMBER SMEMBERS SMISMEMBER SORT_RO SRANDMEMBER SSCAN STRLEN SUBSTR
    SUNION TIME TS.GET TS.MRANGE TS.RANGE TTL TYPE UNWATCH WATCH XINFO XLEN XPENDING XRANGE XREAD XREVRANGE ZCARD ZCOUNT
    ZDIFF ZINTER ZLEXCOUNT ZMSCORE ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX
    ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE ZUNION
    """.split()  # noqa: SIM905
)
_WITH_CREDENTIALS = ("AUTH", "HELLO", "MIGRATE", "ACL")
_LOCKS_REMEMBERED = 1_000


class Redis(Boundary):
    seam = "redis"
    hides_inner_calls = False  # the client calls nothing else that is recorded, and hiding would slow each command

    def __init__(self, tap: Tap, client: ModuleType, guard: Guard | None = None) -> None:
        super().__init__(tap)
        # Whether a call writes depends on its command, so `describe` decides that.
        self.table = (
            Methods(f"{client.__name__}:Redis", writes="execute_command"),
            Methods(f"{client.__name__}:Pipeline", writes="immediate_execute_command"),
        )
        self.lock_names: dict[object, object] = {}  # by the tokens of the latest locks
        self._meanings: dict[object, tuple[str, bool, bool]] = {}
        lock_module = client.__name__.removesuffix("client") + "lock"
        patching.on_import(lock_module, lambda module: patching.wrap(module.Lock, "do_acquire", guard)(self._acquire))

    def _acquire(self, original: Function, lock: Any, token: object) -> Any:
        self.lock_names[token] = lock.name
        if len(self.lock_names) > _LOCKS_REMEMBERED:
            self.lock_names.pop(next(iter(self.lock_names.copy())), None)
        return original(lock, token)

    def describe(self, call: Invocation) -> EncodedRequest[list[object]] | None:
        given = call.arguments  # the client, the command, and the command's arguments
        if len(given) < 2:
            return None
        name, writes, has_credentials = self._meanings.get(given[1]) or self._meaning_of(given[1])
        if has_credentials:
            return EncodedRequest(self.seam, name, [MASK], writes)
        arguments = [*given[2:]]
        for argument in arguments:  # a loop is quicker than a comprehension, and most commands need nothing done
            if type(argument) not in PLAIN:
                arguments = [item if type(item) in PLAIN else self._encode(item) for item in arguments]
                break
        encoded, masker = dumps(arguments, 2), self.tap.masker
        if masker.secrets and masker.mentions(encoded):
            encoded = dumps(arguments := masker.data(arguments), 2)
        if len(encoded) > limits.CALL_REQUEST_BYTES:
            arguments = [str(arguments[0])[:1_000], digest(encoded)]
        return EncodedRequest(self.seam, name, arguments, writes)

    def _meaning_of(self, command: object) -> tuple[str, bool, bool]:
        """The command's name, whether it writes, and whether its arguments hold credentials."""
        name = (command.decode(errors="replace") if isinstance(command, bytes) else str(command)).upper()
        first_word = name.partition(" ")[0]
        meaning = name, first_word not in READS, first_word in _WITH_CREDENTIALS
        if len(self._meanings) < limits.REMEMBERED_TEXTS:
            self._meanings[command] = meaning
        return meaning

    def _encode(self, argument: object) -> Any:
        if isinstance(argument, bytes | bytearray | memoryview):
            argument = bytes(argument)
            if argument in self.lock_names:
                return LOCK_TOKEN
            try:
                return argument.decode()
            except UnicodeDecodeError:
                pass
        return str.__str__(argument) if isinstance(argument, str) else self.tap.encoder.encode(argument)


def queued_commands(pipeline: Any) -> list[Sequence[object]]:
    """The arguments that `execute_command` would have for each command of a pipeline."""
    return [(pipeline, *command) for command, _ in pipeline.command_stack]
