"""Makes a redacted copy of a fixture, and says what was replaced."""

from dataclasses import dataclass, replace

from kreplay.formats.known import Formats
from kreplay.model.errors import NotReplayable, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Omission
from kreplay.privacy.pseudonyms import Pseudonyms
from kreplay.privacy.rules import RedactionRules
from kreplay.privacy.sql import NEEDS_SQLGLOT
from kreplay.privacy.traversal import Traversal
from kreplay.privacy.visitors import Collector, Replacer

KIND = "redacted"
FEWEST_KEY_BYTES = 16


@dataclass(frozen=True)
class Redaction:
    fixture: Fixture
    values: int  # how many different values the rules matched
    unused: list[str]  # rules that matched nothing, as when one is mistyped
    unread: list[str]  # where payloads could not be decoded, and were replaced whole
    left_out: list[str]
    warnings: list[str]  # sentences about a missing extra, an unusable schema or a broken plug-in


def redact(fixture: Fixture, rules: RedactionRules, key: bytes) -> Fixture:
    """The same fixture, rules and key always give the same result. It has no id until it is written."""
    return redaction_of(fixture, rules, key).fixture


def redaction_of(fixture: Fixture, rules: RedactionRules, key: bytes) -> Redaction:
    check_key(key)
    formats, collector = Formats(fixture, rules.schemas), Collector()
    try:
        Traversal(rules, formats, collector).fixture(fixture)
        collector.finish()
        traversal = Traversal(rules, formats, Replacer(collector, Pseudonyms(key)))
        redacted = traversal.fixture(fixture)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        # The error's own message is left out, since it may quote a value.
        message = f"the fixture cannot be redacted: a record is malformed ({type(error).__name__})"
        raise NotReplayable(message, "Nothing was written.") from None
    unread, left_out = sorted(traversal.payloads.unread), sorted(traversal.left_out)
    omissions = [
        *(Omission(KIND, f"the topic {topic}", "it is left out") for topic in left_out),
        *(
            Omission(KIND, f"payloads of {scope}", "they could not be decoded, so they are replaced whole")
            for scope in unread
        ),
    ]
    if traversal.calls.sql.lacked_the_parser:
        reason = "kreplay[sql] was not installed, so all their values are replaced"
        omissions.append(Omission(KIND, "SQL statements that name a covered column", reason))
    if collector.has_matched_any:
        omissions.append(Omission(KIND, "the values that the redaction rules cover", "pseudonyms stand for them"))
    redacted = replace(redacted, prologue=(*redacted.prologue, *omissions))
    unused = rules.unmatched(traversal.payloads.used, traversal.payloads.header_names, traversal.topics)
    warnings = [*formats.warnings, *([NEEDS_SQLGLOT] if traversal.calls.sql.lacked_the_parser else [])]
    return Redaction(redacted, len(collector.values) + len(collector.short_numbers), unused, unread, left_out, warnings)


def check_key(key: bytes) -> bytes:
    if len(key) < FEWEST_KEY_BYTES:
        message = f"the redaction key is shorter than {FEWEST_KEY_BYTES} bytes"
        raise UsageError(message, "Make one with `openssl rand -base64 32`.")
    return key
