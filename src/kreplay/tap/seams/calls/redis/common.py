"""One Redis command and its reply. Each command of a pipeline is a call of its own.

operation  the command
request    its arguments, with bytes as text where they are text
answer     the reply as the client returned it; "bytes" or "text" where the reply is in `received`
error      the client's exception
"""

from __future__ import annotations

from marshal import dumps
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.guard import Guard
from ....core.masking import MASK
from ....core.values.encoding import PLAIN
from ..common import digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

SEAM = "redis"
LOCK_TOKEN = "<the lock's token>"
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


class Commands:
    def __init__(self, tap: Tap, library: Any, guard: Guard | None = None) -> None:
        self._tap, self._guard = tap, guard
        self._names: dict[Any, tuple[str, bool, bool]] = {}
        self.tokens: dict[Any, Any] = {}  # the latest of each lock, which the client draws at random → the lock
        patching.on_import(library.__name__.removesuffix("client") + "lock", self._watch_locks)

    def _watch_locks(self, module: Any) -> None:
        @patching.wrap(module.Lock, "do_acquire", self._guard)
        def _(original: patching.Function, lock: Any, token: Any) -> Any:
            self.tokens[token] = lock.name
            if len(self.tokens) > _LOCKS_REMEMBERED:
                self.tokens.pop(next(iter(self.tokens.copy())), None)
            return original(lock, token)

    def describe(self, command: Any) -> tuple[str, list[Any], bool]:
        """The operation, the request, and whether it writes."""
        name, writes, secret = self._names.get(command[0]) or self._meet(command[0])
        if secret:
            return name, [MASK], writes
        arguments = [it if type(it) in PLAIN else self._as_data(it) for it in command[1:]]
        encoded, masker = dumps(arguments, 2), self._tap.masker
        if masker.secrets and masker.mentions(encoded):
            encoded = dumps(arguments := masker.data(arguments), 2)
        if len(encoded) > limits.CALL_REQUEST_BYTES:
            arguments = [str(arguments[0])[:1_000], digest(encoded)]
        return name, arguments, writes

    def _meet(self, given: Any) -> tuple[str, bool, bool]:
        name = (given.decode(errors="replace") if isinstance(given, bytes) else str(given)).upper()
        first = name.partition(" ")[0]
        meaning = name, first not in READS, first in _WITH_CREDENTIALS
        if len(self._names) < limits.REMEMBERED_TEXTS:
            self._names[given] = meaning
        return meaning

    def _as_data(self, argument: Any) -> Any:
        if isinstance(argument, bytes | bytearray | memoryview):
            argument = bytes(argument)
            if argument in self.tokens:
                return LOCK_TOKEN
            try:
                return argument.decode()
            except UnicodeDecodeError:
                pass
        return str.__str__(argument) if isinstance(argument, str) else self._tap.encoder.encode(argument)
