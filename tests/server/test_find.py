"""`kreplay find`, and the same in Studio."""

import json
import time

import pytest
from support.archives import ScriptedArchive
from support.samples import GOLDEN
from support.studio import serve

from kreplay.cli.main import kreplay
from kreplay.model.errors import NotFound, UsageError
from kreplay.server.find import Query, find
from kreplay.storage.archive import messages
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store


@pytest.fixture
def archive(tmp_path, monkeypatch):
    return ScriptedArchive(tmp_path, monkeypatch, service="Order Desk")


def query(offset="", key="", output="", since="", until=""):
    return Query.parse(offset, key, output, since, until, time.time())


def test_each_way_to_ask_and_each_hit_names_its_step(archive):
    archive.serve(33)
    archive.store_due(everything=True)  # so that the next segment repeats some steps
    archive.finished(67)

    def offsets(limit=100, **asked):
        hits = find(archive.store, "order desk", query(**asked), limit).hits
        for hit in hits[:3]:
            fixture = catalog.load(archive.store, hit.fixture)
            assert {"seq": hit.seq, "topic": "in", "partition": 0, "offset": hit.offset} in map(fixture.at, range(50))
        return [hit.offset for hit in hits]

    assert offsets(offset="in:0:32") == offsets(output="order.id=o-32") == offsets(output="value.order.id=o-32") == [32]
    assert offsets(key="k2") == offsets(key="0x6b32") == list(range(2, 100, 5))
    assert offsets(key="k2", limit=3) == [87, 92, 97]
    assert offsets(output="order.lines[*].cents=4100.0") == offsets(output="order.lines[0].cents=4100") == [41]
    assert offsets(since=iso_time(archive.epoch + 48), until=iso_time(archive.epoch + 52)) == [48, 49, 50, 51, 52]
    assert offsets(offset="in:1:32") == offsets(offset="in:0:32", key="k3") == offsets(output="id=o-32") == []


def test_the_command_names_next_steps_gaps_and_damage(archive, capsys):
    def run(*words):
        kreplay.main(["find", "--service", "order desk", "--store", archive.store.url, *words], standalone_mode=False)
        return capsys.readouterr()

    found = archive.finished(100).indexes()
    shown = run("--output", "order.id=o-3", "--jobs", "2").out
    assert f"kreplay debug {found[0].fixture} --at 8 --store" in shown
    archive.store.put(messages.key_of(found[0].fixture), b"damaged")
    printed = run("--key", "k0", "--json")
    assert json.loads(printed.out)[-1]["key"] == "k0" and "1 of the segments could not be searched" in printed.err
    kreplay.main(["delete", found[2].fixture, "--store", archive.store.url], standalone_mode=False)
    with pytest.raises(NotFound) as nothing:
        run("--key", "nobody")
    assert f"{100 - found[2].messages} messages from {iso_time(archive.epoch)}" in nothing.value.hint
    assert "1 gap" in nothing.value.hint and "it has been deleted" in nothing.value.hint
    with pytest.raises(NotFound) as nothing:
        find(archive.store, "other", query(key="k"))
    assert "Order Desk" in nothing.value.hint


def test_a_period_with_no_traffic_says_which_times_the_archive_has(archive):
    archive.finished(100)
    whole = find(archive.store, "order desk", query(key="none")).covered
    [warning] = find(archive.store, "order desk", query(until="2001-01-01")).warnings
    since, until = warning.removeprefix("The whole archive reaches from ").removesuffix(".").split(" to ")
    assert since <= whole["since"] <= whole["until"] <= until


def test_the_service_may_be_left_out_while_there_is_only_one(archive, tmp_path, monkeypatch, capsys):
    def run(*words):
        kreplay.main(["find", "--store", archive.store.url, "--offset", "in:0:3", *words], standalone_mode=False)
        return capsys.readouterr().out

    archive.store.put("fixtures/other", b"")
    with pytest.raises(NotFound, match="no traffic of any service"):
        run()
    archive.finished(10)
    assert "in:0:3" in run()
    ScriptedArchive(tmp_path / "other", monkeypatch, service="billing", store=archive.store).finished(10)
    with pytest.raises(UsageError) as several:
        run()
    assert several.value.hint == "Choose one with --service: Order Desk, billing."
    assert "in:0:3" in run("--service", "billing")


@pytest.mark.parametrize(
    "asked",
    [
        *({}, {"offset": "in:0"}, {"offset": "in:0:-1"}, {"until": "noon"}),
        *({"output": text} for text in ("id", "=3", "a[=3", "a]=3", "a[[0]]=3", "a[].b=3")),
    ],
)
def test_a_bad_question_is_refused(asked):
    with pytest.raises(UsageError):
        query(**asked)


def test_a_token_finds_only_in_its_own_services(lab, monkeypatch):
    ScriptedArchive(lab.folder, monkeypatch).finished(40)
    api = serve(lab, tokens=f"own viewer tiny {'a' * 16}\nother viewer billing {'b' * 16}\n")
    own, other = api.as_("a" * 16), api.as_("b" * 16)
    [hit] = own.get("/messages?service=tiny&offset=in:0:25").json["items"]
    link = f"/fixtures/{hit['fixture']}?seq={hit['seq']}"
    assert link.encode() in own.send("GET", "/find?service=tiny&key=k0").body
    assert f'id="seq-{hit["seq"]}"'.encode() in own.send("GET", link).body
    assert b"TOPIC:PARTITION:OFFSET" in own.send("GET", "/find?service=tiny&offset=25").body
    hidden, absent = (other.get(f"/messages?service={name}&key=k0") for name in ("tiny", "billing"))
    assert (hidden.status, hidden.body) == (404, absent.body)
    assert other.send("GET", link).status == 404 and b"tiny" not in other.send("GET", "/find").body


def test_an_archive_of_the_first_format_is_searched():
    found = find(Store(str(GOLDEN / "archive")), "tiny", query(key="k2"))
    assert [hit.offset for hit in found.hits] == [2, 6, 10, 14, 18] and found.covered["gap_count"] == 0
