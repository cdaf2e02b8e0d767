import pytest
from support.servers import Redis, free_port

from kreplay.tools.doctor.infrastructure import check_all
from kreplay.tools.doctor.report import Check, Replayed, Report


def outcomes(journal=None, store=None, settings=None):
    return {it.name: it.outcome for it in check_all(journal, store, settings)}


def test_what_is_not_named_is_said_to_be_skipped():
    assert outcomes() == dict.fromkeys(("redis", "store", "topics"), "skipped")


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        (("--maxmemory", "64mb", "--maxmemory-policy", "noeviction"), "ok"),
        (("--maxmemory-policy", "allkeys-lru"), "ok"),
        (("--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"), "problem"),
        (("--rename-command", "INFO", ""), "warning"),
        (("--min-replicas-to-write", "1"), "problem"),
    ],
)
def test_redis(lab, options, outcome):
    assert outcomes(Redis(lab, *options).url)["redis"] == outcome


def test_a_redis_that_is_down_is_named_without_its_password():
    check = check_all(f"redis://:hunter2@127.0.0.1:{free_port()}/0", None, None)[0]
    assert check.outcome == "problem" and "hunter2" not in repr(check)


def test_the_store_is_written_and_left_as_it_was(tmp_path):
    assert outcomes(store=str(tmp_path / "store"))["store"] == "ok"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    (tmp_path / "file").touch()
    assert outcomes(store=str(tmp_path / "file" / "store"))["store"] == "problem"


def test_a_missing_topic_is_named_and_not_created(own_broker_lab):
    broker = own_broker_lab.broker
    broker.create_topic("kreplay.triggers", 2)
    for _ in range(2):
        found = outcomes(settings={"bootstrap.servers": broker.address})
        assert (found["kreplay.triggers"], found["kreplay.results"]) == ("ok", "problem")


def test_a_failed_check_makes_a_service_that_replays_not_ready():
    report = Report(replays=[Replayed("snapshot", "ok", True, 4)])
    assert report.verdict == "ready"
    report.checks.append(Check("store", "problem", "it is not writable"))
    assert report.verdict == "not_ready"
