"""Makes the function that redacts, from the rules file and the key that options or variables name."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from kreplay.formats.known import Formats
from kreplay.infra.files import read_text
from kreplay.infra.logs import log
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Header, Process
from kreplay.model.text import encode_exactly
from kreplay.privacy.redaction import check_key, redaction_of
from kreplay.privacy.rules import RedactionRules, read_rules

Redactor = Callable[[Fixture], Fixture]
RULES, KEY, KEY_FILE = "KREPLAY_REDACT", "KREPLAY_REDACTION_KEY", "KREPLAY_REDACTION_KEY_FILE"
_MARK = "redacted"


class RulesRedactor:
    """Redacts fixtures, and logs each rule that has matched nothing in any: its values may be going out as they are."""

    def __init__(self, rules: RedactionRules, key: bytes) -> None:
        self._rules, self._key = rules, key
        self._lock = threading.Lock()
        self._has_seen_messages = False
        self.unmatched: list[str] = []

    def __call__(self, fixture: Fixture) -> Fixture:
        with self._lock:  # one at a time: threads would be no quicker, and their memory would add up
            redaction = redaction_of(fixture, self._rules, self._key)
            if fixture.message_count:
                self._note(redaction.unused)
        return redaction.fixture

    def _note(self, unused: list[str]) -> None:
        if not self._has_seen_messages:
            self._has_seen_messages, self.unmatched = True, unused
            for rule in unused:
                log.warning("a redaction rule has matched nothing so far; check its spelling", rule=rule)
        for rule in self.unmatched:
            if rule not in unused:
                log.info("a redaction rule has now matched", rule=rule)
        self.unmatched = [rule for rule in self.unmatched if rule in unused]


def read_key(key_file: Path | None) -> bytes | None:
    """From the file, or else from the variable. No option takes the key itself, since `ps` would show it."""
    if key_file is None and not os.environ.get(KEY, "").strip():
        return None
    text = read_text(key_file) if key_file else os.environ[KEY]
    return check_key(encode_exactly(text.strip()))


def redactor(rules_file: Path | None, key_file: Path | None) -> Redactor | None:
    """None without rules. Raises UsageError now, not at the first fixture, if a rule, a schema or the key is wrong."""
    if rules_file is None:
        return None
    rules, key = read_rules(rules_file), read_key(key_file)
    if key is None:
        raise UsageError("redaction needs a key", f"Set {KEY_FILE} or {KEY}; `openssl rand -base64 32` makes one.")
    Formats(Fixture(Header("", 0, Failure("manual"), -1), Process(""), (), None, ()), rules.schemas)
    return RulesRedactor(rules, key)


def redactor_from_environment() -> Redactor | None:
    rules_file, key_file = (os.environ.get(name, "").strip() for name in (RULES, KEY_FILE))
    return redactor(Path(rules_file) if rules_file else None, Path(key_file) if key_file else None)


def mark_spool(spool: Path, is_redacted: bool) -> None:
    """The spool's journal is never redacted, so this tells other commands that read it to redact too."""
    if is_redacted:
        (spool / _MARK).touch()
    else:
        (spool / _MARK).unlink(missing_ok=True)


def redactor_for_spool(spool: Path) -> Redactor | None:
    found = redactor_from_environment()
    if found is None and (spool / _MARK).exists():
        raise UsageError(
            f"the sidecar of {spool} redacts", f"Set {RULES} and the key as it has them, or use --journal."
        )
    return found
