"""The --allow rules: differences that the user has declared harmless. A report lists each rule that was used."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from kreplay.model.errors import UsageError
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.payloads import Path
from kreplay.tap.core.failures import SURVIVABLE

_FORMS = "topic:GLOB, header:GLOB, field:PATH, field:TOPIC:PATH, failure:KIND or variant:TEXT"
# A tracer makes new ids in every run.
_TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-*", "uber-trace-id", "sentry-trace"),
    *("x-datadog-*", "dd-pathway-ctx*", "newrelic"),
)


class Rules:
    def __init__(self, declared: Iterable[str] = ()) -> None:
        self.declared = [_parse(text) for text in declared]
        self._rules = [*self.declared, *(("header", name) for name in _TRACE_HEADERS)]
        self.used: dict[str, None] = {}

    def _allows(self, kind: str, *names: str) -> bool:
        for rule_kind, pattern in self._rules:
            if rule_kind == kind and any(fnmatchcase(name, pattern) for name in names):
                self.used[f"{kind}:{pattern}"] = None
                return True
        return False

    def allows_topic(self, topic: str) -> bool:
        return bool(self.declared) and self._allows("topic", topic)

    def allows_header(self, name: str) -> bool:
        return self._allows("header", name.lower())

    def allows_field(self, topic: str, path: Path) -> bool:
        """A rule for a field also covers all that is inside it."""
        prefixes = [".".join(map(str, path[:length])) for length in range(1, len(path) + 1)]
        return self._allows("field", *prefixes, *(f"{topic}:{prefix}" for prefix in prefixes))

    def allows_variant(self, change: str) -> bool:
        """Matches a substring of the variant's description. It is no glob, since descriptions contain brackets."""
        texts = [text for kind, text in self.declared if kind == "variant"]
        matching = [text for text in texts if text in change or text in with_hex_as_text(change)]
        self.used.update(dict.fromkeys(f"variant:{text}" for text in matching[:1]))
        return bool(matching)

    def allows_failure(self, kind: str) -> bool:
        return self._allows("failure", kind)


def _parse(text: str) -> tuple[str, str]:
    kind, _, pattern = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if kind not in ("topic", "header", "field", "failure", "variant") or not pattern:
        raise UsageError(f"{text[:80]!r} is not a rule", f"Write {_FORMS}.")
    if kind == "failure" and (pattern := pattern.lower().replace("-", "_")) not in SURVIVABLE:
        raise UsageError(f"a failure of kind {pattern[:40]!r} cannot be allowed", f"Use {', '.join(SURVIVABLE)}.")
    if kind == "field":
        pattern = pattern.removeprefix("$.").replace("[", ".").replace("]", "")
    return kind, pattern.lower() if kind == "header" else pattern
