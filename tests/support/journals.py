"""Redis as people run it: with TLS and an ACL user, as a cluster, and behind Sentinel."""

import subprocess

import redis
from msgspec.structs import replace

from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.journal.streams import RedisJournal
from support.servers import Redis, free_port, is_listening, program, wait_for

# The rule that docs/permissions.md gives.
ACL = (
    "~kreplay:* +@connection +get +set +del +expire +sadd +srem +scard +smembers +xadd +xlen +xtrim +xrange +xrevrange"
)


def client(port):
    return redis.Redis("127.0.0.1", port, socket_timeout=10)


def secured(lab):
    """The URL of a server that speaks TLS, and lets in one user with the least rights."""
    key, certificate, port = lab.folder / "key.pem", lab.folder / "certificate.pem", free_port()
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=journal -addext"
    command = [program("openssl"), *request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    files = "--tls-key-file", key, "--tls-cert-file", certificate, "--tls-ca-cert-file", certificate
    server = Redis(lab, "--tls-port", port, "--tls-auth-clients", "no", *files)
    client(server.port).execute_command("ACL", "SETUSER", "recorder", "on", ">p@ss/word", *ACL.split())
    client(server.port).execute_command("ACL", "SETUSER", "default", "off")
    return f"rediss://recorder:p%40ss%2Fword@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"


def cluster(lab):
    nodes, buses = [], [free_port() for _ in range(3)]
    for number, bus in enumerate(buses):
        options = "--cluster-enabled", "yes", "--cluster-config-file", f"nodes-{number}.conf", "--cluster-port", bus
        nodes.append(Redis(lab, *options))
        slots = number * 16384 // 3, (number + 1) * 16384 // 3 - 1
        client(nodes[-1].port).execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        client(nodes[-1].port).execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
    for node, bus in zip(nodes[1:], buses[1:], strict=True):
        client(nodes[0].port).execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
    for node in nodes:
        wait_for("cluster", lambda: b"cluster_state:ok" in client(node.port).execute_command("CLUSTER", "INFO"))  # noqa: B023
    return "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in nodes), nodes


def sentinel(lab):
    """The URL, and the master that is to fail."""
    master, port = Redis(lab, "--repl-diskless-sync-delay", "0"), free_port()
    replica = Redis(lab, "--replicaof", "127.0.0.1", master.port, "--dbfilename", "replica.rdb")
    wait_for("replica", lambda: client(replica.port).info("replication")["master_link_status"] == "up")
    settings = lab.folder / "sentinel.conf"
    settings.write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass watcher\nsentinel monitor main 127.0.0.1 {master.port} 1\n"
        "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000\n"
    )
    lab.start("sentinel", program("redis-server"), settings, "--sentinel").wait_for_line("+slave")
    wait_for("Sentinel", lambda: is_listening(port))
    return f"redis+sentinel://127.0.0.1:{port}/main?sentinel_password=watcher", master


def use_as(part, url):
    """Makes every call that this part of kreplay makes. A sidecar leaves the run "run" for the others."""
    journal, info = RedisJournal(url, part), RunInfo("run", "tiny", "pod", 1.0, 2.0)
    if part == "sidecar":
        journal.remove("run")
        journal.append("run", [Entry(n, "steps" if n > 1 else "prologue", n, 1, 3.0, b"x") for n in range(1, 50)])
        journal.trim("run", 3)
        journal.describe(info)
        assert journal.lengths("run") == (1, 47)
    else:
        assert journal.runs() == [info]
        assert len(journal.read("run").entries) == 48
    if part == "worker":
        journal.describe(replace(info, ended=True))
    return journal
