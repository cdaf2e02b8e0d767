"""The ACL rule of each part is enough and has nothing to spare, and the check finds a server that will not do."""

import socket
import threading

import pytest
from support import journals
from support.journals import client, use_as
from support.servers import Redis

from kreplay.model.errors import Unreachable
from kreplay.storage.journal.permissions import COMMANDS, acl_rule
from kreplay.storage.journal.streams import RedisJournal


def add_user(port, rule, name="part"):
    client(port).execute_command("ACL", "SETUSER", name, "reset", "on", ">secret", *rule.split())


def as_user(url):
    return url.replace("://", "://part:secret@")


def fill(server):
    use_as("sidecar", server.url)
    client(server.port).sadd("kreplay:runs", "expired")  # which whoever lists the runs removes


@pytest.mark.parametrize("name", ["redis-server", "valkey-server"])
def test_each_rule_is_enough_and_each_of_its_commands_is_needed_and_checked(lab, name):
    server = Redis(lab, name=name)
    for part, commands in COMMANDS.items():
        fill(server)
        add_user(server.port, acl_rule(part))
        use_as(part, as_user(server.url)).check()
        for command in commands:
            fill(server)
            add_user(server.port, f"{acl_rule(part)} -{command}")
            with pytest.raises(Unreachable, match=f"does not allow this user {command.upper()} on") as caught:
                RedisJournal(as_user(server.url), part).check()
            assert acl_rule(part) in caught.value.hint
            with pytest.raises(Unreachable, match="permissions"):
                use_as(part, as_user(server.url))


def test_another_database_needs_select(redis):
    url = as_user(redis.url).removesuffix("0") + "3"
    add_user(redis.port, acl_rule("sidecar"))
    with pytest.raises(Unreachable, match="select"):
        RedisJournal(url).check()
    add_user(redis.port, acl_rule("sidecar") + " +select")
    use_as("sidecar", url).check()


def test_a_cluster_needs_its_slots_and_commands_too(lab):
    url, nodes = journals.cluster(lab)
    for part in ("sidecar", "reader", "worker"):
        for node in nodes:
            add_user(node.port, acl_rule(part) + " +cluster|slots +command +asking")
        use_as(part, as_user(url)).check()


def test_the_password_may_come_from_a_variable_and_the_urls_own_wins(redis, monkeypatch):
    add_user(redis.port, acl_rule("sidecar"))
    monkeypatch.setenv("KREPLAY_JOURNAL_PASSWORD", "secret")
    RedisJournal(redis.url.replace("://", "://part@")).check()
    monkeypatch.setenv("KREPLAY_JOURNAL_PASSWORD", "wrong")
    RedisJournal(as_user(redis.url)).check()
    with pytest.raises(Unreachable, match="password"):
        RedisJournal(redis.url.replace("://", "://part@")).check()


def test_the_check_leaves_nothing_for_good(redis):
    for part in ("sidecar", "worker"):
        RedisJournal(redis.url, part).check()
    assert all(client(redis.port).ttl(key) > 0 for key in client(redis.port).keys("*"))


@pytest.fixture
def old_redis(redis):
    """A proxy that garbles the two forms that came with 6.2, so that a newer server refuses them as 6.0 does."""

    def copy(source, target):
        with source:
            while data := source.recv(1 << 16):
                target.sendall(data.replace(b"MINID", b"MINXX").replace(b"\n(", b"\n?"))

    def serve():
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", redis.port))
        threading.Thread(target=copy, args=(far, near), daemon=True).start()
        copy(near, far)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}/0"


@pytest.mark.parametrize("part", COMMANDS)
def test_a_server_before_6_2_fails_the_check(old_redis, part):
    with pytest.raises(Unreachable, match=r"older than 6\.2"):
        RedisJournal(old_redis, part).check()
