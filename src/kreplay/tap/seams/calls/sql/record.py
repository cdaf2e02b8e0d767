"""Records SQL statements, whatever the driver."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ....core import limits, wire
from ....core.values.encoding import PLAIN
from ..common import LARGE, EncodedRequest
from ..writer import CallWriter, Stream, guarded
from . import common
from .common import CONTROL, ENDINGS, ROLLBACK_TO, SqlAnswer, SqlError, Statement, StatementRequest, understand

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

MESSAGE_CHARS = 10_000


class TransactionTracker:
    """What recording remembers about one connection."""

    has_writes = False  # the open transaction has written, so the COMMIT or ROLLBACK that ends it is an output


class DriverRecorder(CallWriter):
    """Writes the records of one driver. A subclass says how to read that driver's connections, cursors and errors."""

    seam = ""

    def __init__(self, recorder: Recording) -> None:
        super().__init__(recorder, common.GUARD)

    # What a driver defines

    def text_of(self, query: Any, cursor: Any) -> str:
        return query.decode(errors="replace") if isinstance(query, bytes | bytearray) else str(query)

    def in_transaction(self, connection: Any) -> bool:
        raise NotImplementedError

    def write_result(self, request: StatementRequest, cursor: Any) -> None:
        """Write the answer to a statement that has succeeded: now, or once the service has fetched its rows."""
        raise NotImplementedError

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        """What there is to say besides the error's type and message. `connection` is None if connecting failed."""
        raise NotImplementedError

    def settings_of(self, connection: Any) -> SqlAnswer:
        """What a new connection has learned from its server."""
        raise NotImplementedError

    def tracker_of(self, connection: Any) -> TransactionTracker:
        attributes = vars(connection)
        tracker: TransactionTracker = attributes.get("_kreplay") or attributes.setdefault(
            "_kreplay", TransactionTracker()
        )
        return tracker

    # What a driver's wrappers call after the real call. These never raise.

    @guarded
    def connected(self, connection: Any, error: BaseException | None = None) -> None:
        if self.recorder.sink.inside_call:
            return
        request = common.describe_connect(self.seam)
        if error is None:
            self.write_lasting(request, self.settings_of(connection))
        else:
            self.write(request, None, self.describe_error(error, None))

    @guarded
    def executed(
        self, connection: Any, cursor: Any, query: Any, parameters: object, error: BaseException | None = None
    ) -> None:
        recorder = self.recorder
        if recorder.sink.stopped or recorder.sink.inside_call:
            return
        statement = understand(self.text_of(query, cursor))
        if statement.kind is CONTROL:
            self._control(connection, statement, error)
            return
        request = common.describe(recorder, self.seam, statement, parameters)
        if error is None:
            self.write_result(request, cursor)
        else:
            self.write(request, None, self.describe_error(error, connection))
        tracker = self.tracker_of(connection)
        if tracker.has_writes or request.effect:
            tracker.has_writes = self.in_transaction(connection)

    @guarded
    def controlled(self, connection: Any, sql: str, error: BaseException | None = None) -> None:
        """For transaction control that the driver sends itself, as in `commit()`."""
        statement = understand(sql)
        if statement.kind is CONTROL and not self.recorder.sink.inside_call:
            self._control(connection, statement, error)

    def _control(self, connection: Any, statement: Statement, error: BaseException | None) -> None:
        tracker = self.tracker_of(connection)
        if statement.verb in ENDINGS and tracker.has_writes:
            stored = None if error is None else self.describe_error(error, connection)
            self.write(common.describe(self.recorder, self.seam, statement), None if stored else {"count": -1}, stored)
            tracker.has_writes = statement.verb == ROLLBACK_TO or error is not None
        elif error is not None:
            self.failed(connection, statement.verb, error)

    def failed(self, connection: Any, operation: str, error: BaseException) -> None:
        """For an operation that is recorded only when it fails."""
        stored = self.describe_error(error, connection)
        self.write(EncodedRequest(self.seam, operation, {"sql": operation}), None, stored)

    # What a driver's own methods use

    def encode_rows(self, rows: Iterable[Iterable[object]]) -> list[object]:
        encode = self.recorder.encoder.encode
        return [[cell if type(cell) in PLAIN else encode(cell) for cell in row] for row in rows]

    def write_rows(self, request: StatementRequest, answer: SqlAnswer, rows: Sequence[Iterable[object]]) -> None:
        """For rows of Python values that the driver has all at once."""
        answer["rows"] = self.encode_rows(rows) if len(rows) <= limits.CALL_ROWS else []
        if len(rows) > limits.CALL_ROWS or len(wire.encode(answer["rows"])) > limits.CALL_BODY_BYTES:
            answer["rows"], answer["cut"] = [], LARGE
        self.write_answer(request, answer)

    def stream_rows(self, request: StatementRequest, answer: SqlAnswer) -> Stream:
        """For rows that the driver fetches as the service asks for them. Add them to the stream."""

        def finish(rows: list[object], cut: object) -> None:
            answer["rows"] = rows
            if cut:
                answer["cut"] = cut
            self.write_answer(request, answer)

        return Stream(self, finish)

    def write_answer(self, request: StatementRequest, answer: SqlAnswer) -> None:
        if answer.get("cut") == LARGE:
            reason = f"they are more than {limits.CALL_ROWS:,} rows or {limits.CALL_BODY_BYTES:,} bytes"
            self.omit("answer", f"the rows of {request.data['sql'][:100]}", reason)
        if request.lasting:
            self.write_lasting(request, answer)
        else:
            self.write(request, answer)

    def describe_error(self, error: BaseException, connection: Any) -> SqlError:
        message = self.recorder.masker.known(str(error)[:MESSAGE_CHARS])
        return {"type": type(error).__name__, "message": message, **self.error_details(error, connection)}
