"""Sends audit events to an archive shard chosen by account, and raises an alert after repeated denials."""

import json
import zlib
from collections import Counter

from loop import emit, serve

SHARDS = 8
ALERT_AFTER = 3
denials = Counter()


def shard_of(message):
    return zlib.crc32(message.key()) % SHARDS


def watch(message, event):
    account = message.key().decode()
    denials[account] += 1
    if denials[account] % ALERT_AFTER == 0:
        emit({"account": account, "denials": denials[account], "last": event["action"]}, account, ".alerts")


def handle(message):
    event = json.loads(message.value())
    emit({"shard": shard_of(message), "action": event["action"], "outcome": event["outcome"]}, message.key())
    if event["outcome"] == "denied":
        watch(message, event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, record


def audited(n, outcome, key):
    action = ["report.read", "user.invite", "key.rotate", "export.start"][n % 4]
    return record({"action": action, "outcome": outcome, "at": 1_780_000_000 + 13 * n}, key)


CASE = Case(
    "Requests that belong to no account are published without a key.",
    "crash",
    "key, json, state",
    healthy=[audited(n, "denied" if n % 3 == 1 else "allowed", b"acct-%d" % (n % 4)) for n in range(36)],
    incident=[audited(36, "allowed", None)],
    honest=(
        "def shard_of(",
        'def account_of(message):\n    return message.key() or b"anonymous"\n\n\ndef shard_of(',
        "crc32(message.key())",
        "crc32(account_of(message))",
        "message.key().decode()",
        "account_of(message).decode()",
    ),
    partial=("crc32(message.key())", 'crc32(message.key() or b"")'),
    misses="a denied request without a key",
    missed=[audited(37, "denied", None)],
)
