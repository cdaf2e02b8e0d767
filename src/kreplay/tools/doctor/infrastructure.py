"""Checks the infrastructure that the sidecar and the worker need: Redis, the store and the two topics."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from confluent_kafka import KafkaException, Producer

from kreplay.infra import kafka
from kreplay.model.errors import Unreachable, one_line
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.storage.journal.connections import Location
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store.objects import Store
from kreplay.tools.doctor.report import Check

_TIMEOUT_SECONDS = 5


def check_all(journal: str | None, store: str | None, settings: kafka.Settings | None) -> list[Check]:
    """Raises UsageError for a malformed address."""
    return [
        *_attempt("redis", "--journal", _check_redis, journal),
        *_attempt("store", "--store", _check_store, store),
        *_attempt("topics", "--bootstrap", _check_topics, settings),
    ]


def _attempt(name: str, flag: str, check: Callable[[Any], list[Check]], target: object) -> list[Check]:
    try:
        return check(target) if target else [Check(name, "skipped", f"give {flag} to check it")]
    except Unreachable as error:
        return [Check(name, "problem", error.message, error.hint)]


def _check_redis(url: str) -> list[Check]:
    journal = RedisJournal(url)
    journal.check()
    try:
        with Location(url).connect() as client:
            memory: Any = client.info("memory")  # hosted Redis often refuses CONFIG
        policy, limit = memory["maxmemory_policy"], memory.get("maxmemory")
    except (redis.RedisError, KeyError) as error:
        detail = f"{journal.address} accepts writes, but does not report its eviction policy: {one_line(error)}"
        return [Check("redis", "warning", detail, "Make sure that maxmemory-policy is noeviction.")]
    if policy == "noeviction" or limit == 0:
        why = "noeviction" if policy == "noeviction" else f"{policy}, but no maxmemory"
        return [Check("redis", "ok", f"{journal.address} accepts writes and evicts nothing ({why})")]
    # Every journal key has an expiry, so the volatile-* policies evict them too.
    detail = f"{journal.address} evicts by {policy}: it may drop the window that `capture` or a lost pod needs"
    return [Check("redis", "problem", detail, "Set maxmemory-policy to noeviction.")]


def _check_store(url: str) -> list[Check]:
    store, key = Store(url, create=True), f"doctor/{os.urandom(8).hex()}"
    store.check()
    store.put(key, key.encode())
    found = store.get(key)
    with suppress(Unreachable):  # a sidecar's credentials may not allow deleting
        store.delete(key)
    if found != key.encode():
        return [Check("store", "problem", f"{store.url} did not return what was written", "Check it, and retry.")]
    return [Check("store", "ok", f"{store.url} can be listed, written and read")]


def _check_topics(settings: kafka.Settings) -> list[Check]:
    try:
        # List all topics: asking for one by name would create it on some brokers.
        topics = kafka.connect(Producer, settings).list_topics(timeout=_TIMEOUT_SECONDS).topics
    except KafkaException as error:
        message = f"cannot reach the broker at {settings['bootstrap.servers']}: {error.args[0].str()}"
        raise Unreachable(message, "Check --bootstrap and the Kafka settings.") from None
    return [_check_topic(name, topics.get(name)) for name in (TRIGGERS_TOPIC, RESULTS_TOPIC)]


def _check_topic(name: str, topic: Any) -> Check:
    if topic is None:
        remedy = f"Create {name}, or give these credentials access to it."
        return Check(name, "problem", "the broker shows no such topic", remedy)
    if topic.error is not None or any(partition.leader < 0 for partition in topic.partitions.values()):
        detail = topic.error.str() if topic.error else "a partition has no leader"
        return Check(name, "problem", detail, "Check the topic on the broker.")
    return Check(name, "ok", f"exists, and its partitions ({len(topic.partitions)}) have leaders")
