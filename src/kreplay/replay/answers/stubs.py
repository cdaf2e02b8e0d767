"""Drafts the entry of an answers file for a call that had no answer. The user fills in the blanks."""

import json
from typing import Any

from kreplay.model import text
from kreplay.model.comparison import destination
from kreplay.model.payloads import shorten
from kreplay.model.records import Call
from kreplay.replay.answers import mongodb
from kreplay.replay.answers.forms import BLANK, SEAMS
from kreplay.replay.answers.unanswered import Unanswered
from kreplay.tap.core import selects

_QUOTED_BODY_BYTES = 4096  # the stub for a larger body matches any body
_ANY_VALUE = "A key that you remove from request matches any value."
_ANY_BODY = "The body is text, or any other JSON value."
_AWS_ERROR = 'An error is written {"error": "NoSuchKey", "status": 404}.'


def stub_for(missing: Unanswered) -> dict[str, Any] | None:
    asked = missing.asked
    if asked.seam not in SEAMS:
        return None
    entry: dict[str, Any] = {"call": destination(asked), "request": json.loads(asked.request_json)}
    if asked.sent and len(asked.sent) <= _QUOTED_BODY_BYTES:
        entry["request_body"] = text.decode_exactly(asked.sent)
    if asked.seam in selects.PLACEHOLDERS:
        return entry | _for_sql(missing)
    answer, note = _blank_answer(asked, missing.nearest)
    return entry | {"answer": answer, "note": note}


def _blank_answer(asked: Call, nearest: Call | None) -> tuple[object, str]:
    """The answer with its blanks, and a note on how to fill them in."""
    match asked.seam:
        case "http":
            return {"status": 200, "headers": {}, "body": BLANK}, f"{_ANY_BODY} {_ANY_VALUE}"
        case "mongodb":
            answer, note = mongodb.stub(asked.operation)
            return answer, f"{note} {_ANY_VALUE}"
        case "aws" if asked.operation == "s3.GetObject":
            return {"body": BLANK}, f"{_ANY_BODY} {_AWS_ERROR} {_ANY_VALUE}"
        case "aws":
            return {"response": BLANK}, f"The dict that boto3's low-level client returns. {_AWS_ERROR} {_ANY_VALUE}"
        case "grpc":
            note = "A message is an object in Protobuf's JSON form. For an error, write its code and no messages."
            return {"code": "OK", "messages": [BLANK]}, f"{note} Without request_body, any request matches."
    note = 'The value that the call returns, as JSON. Write bytes as {"$bytes": "text"}.'
    if nearest is not None and nearest.error_json is None and nearest.received is None:
        note += f" A similar call returned {shorten(nearest.answer_json, 400)}"
    return BLANK, note


def _for_sql(missing: Unanswered) -> dict[str, Any]:
    asked = missing.asked
    select = selects.parse(asked.seam, asked.request_json)
    if select is not None and (names := _new_columns(select, missing)):
        return {
            "request": {"sql": json.loads(asked.request_json)["sql"]},
            "answer": {"new_columns": dict.fromkeys(names, BLANK)},
            "note": "Every row gets these values. The other columns keep the values that each step recorded.",
        }
    if asked.effect:
        note = f"How many rows the statement changes. For RETURNING, add columns and rows. {_ANY_VALUE}"
        return {"answer": {"count": BLANK}, "note": note}
    columns = [item.name or BLANK for item in select.items] if select else [BLANK]
    note = f"Each row is a list of values; write [] for no rows. {_ANY_VALUE}"
    return {"answer": {"columns": columns, "rows": [[BLANK] * len(columns)]}, "note": note}


def _new_columns(select: selects.Select, missing: Unanswered) -> list[str]:
    """The plain columns that the statement adds to one of its own step, if that is all that has changed."""
    nearest = missing.nearest
    if nearest is None or missing.nearest_step != missing.step or nearest.error_json is not None:
        return []
    recorded = selects.parse(nearest.seam, nearest.request_json)
    if recorded is None or recorded._replace(items=select.items) != select:
        return []
    changed = set(select.items) ^ set(recorded.items)
    if not all(selects.column_name(item.expression) for item in changed):
        return []
    known = {item.expression for item in recorded.items}
    return [str(item.name) for item in select.items if item.expression not in known]
