"""One suite for every journal."""

import pytest
from msgspec.structs import replace
from support import journals
from support.lab import Lab
from support.servers import ROOT, Redis, free_port

from kreplay.model import limits
from kreplay.model.errors import Unreachable, UsageError
from kreplay.sidecar.spill import SpillingJournal
from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.journal.permissions import COMMANDS, acl_rule
from kreplay.storage.journal.streams import RedisJournal

KINDS = {
    "folder": lambda lab: LocalJournal(lab.folder / "journal"),
    "spool": lambda lab: SpillingJournal(lab.folder / "journal"),
    "redis": lambda lab: RedisJournal(Redis(lab).url),
    "valkey": lambda lab: RedisJournal(Redis(lab, name="valkey-server").url.replace("redis", "valkey")),
    "tls and acl": lambda lab: RedisJournal(journals.secured(lab)),
    "cluster": lambda lab: RedisJournal(journals.cluster(lab)[0]),
    "sentinel": lambda lab: RedisJournal(journals.sentinel(lab)[0]),
}


@pytest.fixture(scope="module", params=KINDS)
def journal(request, tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("journal"), broker) as lab:
        yield KINDS[request.param](lab)


def info(run):
    return RunInfo(run, "tiny", "pod", 1.0, 2.0)


def entry(number, kind="steps", data=b"\0\xff\r\n"):
    return Entry(number, kind, number, len(data), 3.0, data)


def numbers(journal, run):
    return [it.number for it in journal.read(run).entries]


def test_what_is_appended_is_read_with_the_prologue_first(journal):
    entries = [entry(1), entry(2, "prologue"), entry(3, "snapshot", bytes(3 * limits.MIB)), *map(entry, range(4, 200))]
    journal.describe(info("read"))
    journal.append("read", entries)
    window = journal.read("read")
    assert window.info == info("read")
    assert window.entries == [entries[1], entries[0], *entries[2:]]


def test_an_entry_that_comes_again_is_not_doubled(journal):
    journal.describe(info("again"))
    journal.append("again", [entry(1, "prologue"), entry(2)])
    journal.append("again", [entry(1, "prologue"), entry(2), entry(3)])
    assert numbers(journal, "again") == [1, 2, 3]


def test_trimming_keeps_the_prologue_and_all_from_the_snapshot(journal):
    journal.describe(info("trim"))
    journal.append("trim", [entry(1, "prologue"), entry(2), entry(3, "snapshot"), entry(4), entry(5, "snapshot")])
    journal.trim("trim", 3)
    journal.append("trim", [entry(2), entry(6)])
    assert numbers(journal, "trim") == [1, 3, 4, 5, 6]


def test_runs_are_listed_until_removed(journal):
    names = [f"listed-{number}" for number in range(8)]  # enough to fall on each node of a cluster
    for name in names:
        journal.describe(info(name))
        journal.append(name, [entry(1)])
    journal.describe(replace(info(names[0]), heartbeat=9.0))
    journal.remove(names[1])
    listed = {it.run: it.heartbeat for it in journal.runs() if it.run in names}
    assert listed == {names[0]: 9.0} | dict.fromkeys(names[2:], 2.0)
    assert journal.read(names[1]) is None


def test_a_write_that_was_cut_short_is_dropped_and_the_run_goes_on(tmp_path):
    first = LocalJournal(tmp_path)
    first.describe(info("torn"))
    first.append("torn", [entry(1), entry(2)])
    (segment,) = tmp_path.glob("torn/*.segment")
    segment.write_bytes(segment.read_bytes()[:-3])
    LocalJournal(tmp_path).append("torn", [entry(2), entry(3)])
    assert numbers(first, "torn") == [1, 2, 3]


def test_all_of_a_runs_keys_expire_and_sooner_once_it_has_ended(redis):
    journal, server = RedisJournal(redis.url), journals.client(redis.port)
    journal.describe(info("ttl"))
    journal.append("ttl", [entry(1, "prologue"), entry(2)])
    keys = server.keys("kreplay:{ttl}:*")
    assert len(keys) == 3
    assert all(limits.JOURNAL_ENDED_TTL_SECONDS < server.ttl(key) <= limits.JOURNAL_TTL_SECONDS for key in keys)
    journal.describe(replace(info("ttl"), ended=True))
    assert all(0 < server.ttl(key) <= limits.JOURNAL_ENDED_TTL_SECONDS for key in keys)
    assert journal.runs() == []


def test_a_stream_that_was_evicted_and_begun_again_counts_as_lost(redis):
    journal = RedisJournal(redis.url)
    journal.append("evicted", [entry(1, "prologue"), entry(2), entry(3), entry(4)])
    journal.trim("evicted", 3)
    assert journal.lengths("evicted") == (1, 2)
    journals.client(redis.port).delete("kreplay:{evicted}:steps")
    journal.append("evicted", [entry(5)])
    assert journal.lengths("evicted") == (0, 0)


def test_a_full_redis_is_unreachable_although_it_answers_reads(redis):
    journal = RedisJournal(redis.url)
    journals.client(redis.port).config_set("maxmemory", 1)
    assert journal.runs() == []
    for write in (journal.check, lambda: journal.append("full", [entry(1)])):
        with pytest.raises(Unreachable, match="maxmemory"):
            write()


def test_the_docs_give_the_acl_rules_that_are_tested():
    page = (ROOT / "docs" / "permissions.md").read_text()
    assert [rule for rule in (journals.ACL, *map(acl_rule, COMMANDS)) if f"`{rule}`" not in page] == []


def test_a_wrong_password_or_certificate_is_refused_without_being_shown(lab):
    url = journals.secured(lab)
    for wrong in (url.replace("word", "wrong"), url.partition("?")[0]):
        with pytest.raises(Unreachable) as caught:
            RedisJournal(wrong).check()
        assert "ss%2F" not in caught.value.message and "ss/w" not in caught.value.message


@pytest.mark.parametrize(
    "form", ["redis://{}", "redis+cluster://{}", "rediss+cluster://{}", "redis+sentinel://{}/main"]
)
def test_a_server_that_is_not_there_is_unreachable(form):
    journal = RedisJournal(form.format(f"127.0.0.1:{free_port()}"))
    with pytest.raises(Unreachable, match="cannot use Redis"):
        journal.runs()


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "http://127.0.0.1",
        "redis://127.0.0.1:port",
        "redis://127.0.0.1/zero",
        "redis://127.0.0.1:1,127.0.0.1:2",
        "redis://127.0.0.1?colour=red",
        "redis://:123/secret@127.0.0.1",
        "redis+ring://127.0.0.1",
        "redis+cluster://127.0.0.1/3",
        "redis+sentinel://127.0.0.1",
    ],
)
def test_a_mistyped_url_is_refused_at_once(url):
    with pytest.raises(UsageError) as caught:
        RedisJournal(url)
    assert "secret" not in caught.value.message + caught.value.hint
