"""The records that make up a run. Class and field names are stored in fixtures, so they must not change.

A field that ends in `_json` holds JSON text as `kreplay.tap.core.values` writes it.
"""

from typing import Literal

from msgspec import Struct

from kreplay.tap.core import guard

FailureKind = Literal["killed", "crash", "hang", "invariant", "dead_letter", "logged_error", "lost", "manual"]
# The kind of Omission that says that the tap failed and switched a seam off. Its subject is the seam.
SEAM_FAULT = guard.OMISSION_KIND


class Data(Struct, frozen=True, gc=False):
    """Records hold no cycles, so the garbage collector need not track them. That saves memory and time."""


class MessageHeader(Data, frozen=True):
    name: str
    value: bytes | None


class Message(Data, frozen=True):
    topic: str | None
    partition: int | None
    offset: int | None
    timestamp_type: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[MessageHeader, ...] | None = None
    leader_epoch: int | None = None
    error_json: str | None = None  # a consumer error, which the client hands out as a message
    unreadable_json: str | None = None  # what `headers()` raised


class Poll(Data, frozen=True):
    """The return of a poll, which opens a step."""

    client: int
    time: float
    messages: tuple[Message, ...]
    error_json: str | None = None


class Output(Data, frozen=True):
    client: int
    topic: str
    key: bytes | None
    value: bytes | None
    headers: tuple[MessageHeader, ...] | None = None
    partition: int = -1
    timestamp: int = 0
    ticket: int = 0  # pairs it with its Delivery
    error_json: str | None = None  # the client refused it


class Read(Data, frozen=True):
    """A read of the clock, or a random draw."""

    source: str
    site: str
    value: int | float | bytes | str


class Call(Data, frozen=True):
    """A call to something outside the service, such as an HTTP request or an SQL statement, with its answer."""

    seam: str
    operation: str
    request_json: str
    answer_json: str = "null"
    error_json: str | None = None
    effect: bool = False  # it changes the outside, so it is compared like an output
    lasting: bool = False  # the service keeps the answer for life, as with a schema, so it goes in the prologue
    sent: bytes | None = None
    received: bytes | None = None


class Callback(Data, frozen=True):
    """The Kafka client called the service, as with `on_assign`."""

    client: int
    name: str
    arguments_json: str
    in_poll: bool  # then it opens a step, as a rebalance does


class Delivery(Data, frozen=True):
    """The broker's answer to the Output with the same ticket."""

    ticket: int
    partition: int | None
    offset: int | None
    timestamp: tuple[int, int]
    error_json: str | None = None


class Frame(Data, frozen=True):
    file: str
    line: int
    function: str
    own: bool  # in the build, not in a library


class Failure(Data, frozen=True):
    kind: FailureKind
    type: str | None = None
    message: str = ""
    subject: str = ""  # the signal, the invariant or the dead-letter topic
    frames: tuple[Frame, ...] = ()
    traceback: str = ""

    @property
    def frame(self) -> Frame | None:
        """The innermost frame of the build, or else of anything."""
        own = [frame for frame in self.frames if frame.own] or self.frames
        return own[-1] if own else None


class Omission(Data, frozen=True):
    """Something that was knowingly left out of the recording."""

    kind: str
    subject: str
    reason: str


class Gap(Data, frozen=True):
    """Records were lost here, so a replay cannot go past it."""

    records: int  # 0 when the number is unknown


class Snapshot(Data, frozen=True):
    """How the service's state had changed since its first poll."""

    client: int  # taken as this consumer was about to poll
    state_json: str
    omissions: tuple[Omission, ...] = ()


class Process(Data, frozen=True):
    """How the run was started."""

    service: str
    hostname: str = ""
    arguments: tuple[str, ...] = ()  # the interpreter's
    root: str = ""
    python: str = ""
    time_zone: str = ""
    utc_offset: int = 0
    hash_seed: str = ""
    git_commit: str = ""
    started: float = 0.0
    uptime: float = 0.0  # the monotonic clock at `started`
    window: int = 1_000
    hang_after: float = 300.0
    dead_letter: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # installed ones that count as the build
    unmasked: tuple[str, ...] = ()
    lineage: tuple[tuple[str, int], ...] = ()


class Code(Data, frozen=True):
    """Files of the build that the run has used, with their digests. An empty digest cancels an earlier entry."""

    files: tuple[tuple[str, str], ...]
    packages: tuple[tuple[str, str], ...] = ()
    folders: tuple[str, ...] = ()  # folders of the build that were on sys.path


class Header(Data, frozen=True):
    """The first record of a fixture."""

    run: str
    time: float
    failure: Failure
    failing_step: int  # an index into the steps; -1 for the prologue
    threaded: bool = False
    origin: str = ""  # the fixture that this one was made from
    change: str = ""  # and how


Opener = Poll | Callback
Effect = Output | Call
Record = (
    Header | Process | Code | Snapshot | Poll | Output | Read | Call | Callback | Delivery | Failure | Omission | Gap
)


def opens_step(record: object) -> bool:
    return isinstance(record, Poll) or (isinstance(record, Callback) and record.in_poll)


def is_commit(record: object) -> bool:
    """Of offsets, or of a Kafka transaction."""
    if not isinstance(record, Call) or record.seam != "kafka":  # MongoDB has a `commit_transaction` too
        return False
    return record.operation in ("commit", "store_offsets", "commit_transaction")


def is_effect(record: object) -> bool:
    return (isinstance(record, Output) and record.error_json is None) or (isinstance(record, Call) and record.effect)
