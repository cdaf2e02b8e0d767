"""A notice as the message that Slack's incoming webhooks take."""

import html
from typing import Any

from kreplay.model.payloads import shorten
from kreplay.notify.notices import IncidentFacts, Notice, ReplayFacts

_NAME_CHARACTERS = 80  # five names, each up to five times as long once escaped, must fit in a block's 3,000
_NO_WIDTH = "\N{ZERO WIDTH SPACE}"


def message(notice: Notice) -> dict[str, Any]:
    lines = _incident(notice, notice.incident) if notice.incident else []
    lines += _replay(notice, notice.replay) if notice.replay else []
    if notice.url:
        lines.append(f"<{html.escape(notice.url, quote=False)}|Open in Studio>")
    text = "\n".join(lines)
    # `verbatim` keeps Slack from making links and mentions of plain words. `text` is for notifications, and for the
    # chat servers that take Slack's form without its blocks.
    block = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
    return {"text": text, "blocks": [block], "unfurl_links": False, "unfurl_media": False}


def _code(name: str | None) -> str:
    """Recorded text as inline code, which it cannot end, and in which it makes no link and mentions nobody."""
    inert = shorten(name or "?", _NAME_CHARACTERS).replace("`", "'").replace("@", f"@{_NO_WIDTH}")
    return f"`{html.escape(inert, quote=False)}`"


def _incident(notice: Notice, facts: IncidentFacts) -> list[str]:
    what = ", ".join([facts.kind.replace("_", " "), *(_code(name) for name in (facts.type, facts.subject) if name)])
    lines = [f"*New incident* in {_code(notice.service)}: {what}"]
    if facts.where:
        lines.append(f"At {_code(facts.where)}")
    if facts.topic:
        lines.append(f"On {_code(facts.topic)}, partition {facts.partition}, offset {facts.offset}")
    if not facts.replayable:
        lines.append("Its fixture has a gap, and cannot be replayed.")
    return [*lines, f"`kreplay inspect {notice.fixture}`"]


def _replay(notice: Notice, facts: ReplayFacts) -> list[str]:
    against = f" against {_code(facts.baseline_build)}" if facts.baseline_build else ""
    lines = [
        f"*Verdict* for {_code(notice.service)}: {_code(facts.text)}, {facts.meaning}",
        f"Build {_code(facts.build)}{against}, on fixture `{notice.fixture}`",
    ]
    if facts.passed and facts.unchecked:
        lines.append(f"Left unchecked: {facts.unchecked}. The report says what.")
    if facts.unknown_fields:
        lines.append(f"Unknown fields in the trigger, which were ignored: {facts.unknown_fields}.")
    return [*lines, f"`kreplay replays {'show' if facts.verdict == 'error' else 'result'} {facts.id}`"]
