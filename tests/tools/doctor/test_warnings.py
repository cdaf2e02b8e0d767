"""What `run` and `doctor` say, before an incident, about a client or state that will not replay."""

import shlex
import socket
import sys

import pytest
from support.dependencies import grpc_server, python_with_drivers
from support.servers import wait_for

# The tap takes whatever is in a folder of this name for an installed library.
LIBRARIES = {
    "stockroom.py": """
import socket
class Client:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
    def get(self, n):
        return self._socket.getsockname()[1] + n
def connect(port):
    return Client(port)
""",
    "quotes.py": """
import dataclasses, threading
@dataclasses.dataclass
class Quote:
    cents: int
def get_quote(n):
    return Quote(n * 2)
def get_worker():
    return [threading.Thread()]
""",
    "pyodbc.py": "def connect(address):\n    return address",
}
STOCK = "import stockroom\nstock = stockroom.connect(PORT)\nfor n in events():\n    out(stock.get(n))\n"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def env(lab):
    (folder := lab.folder / "site-packages").mkdir()
    for name, source in LIBRARIES.items():
        (folder / name).write_text(source)
    return {"PYTHONPATH": str(folder)}


def gauge(lab, client):
    labels = {"service": "tiny", "client": client}
    return lab.sidecar().metrics.registry.get_sample_value("kreplay_unsupported_clients", labels)


def test_each_client_gets_one_warning_a_metric_and_a_mark_in_the_fixture(lab, port, env):
    body = f"""
    import logging, pyodbc, socket, stockroom
    for n in events():
        stockroom.Client({port})
        socket.create_connection(("127.0.0.1", {port})).close()
        assert pyodbc.connect("dsn") == "dsn"
        if n == 3:
            logging.error("the incident", exc_info=ValueError())
    """
    recording = lab.record(body, boom=False, env=env)
    warnings = [line for line in recording.service.log.splitlines() if "will not replay" in line]
    assert len(warnings) == 3 and warnings[0].endswith("--boundary 'stockroom:Client.*'"), recording.service.log
    clients = ["stockroom", "socket", "pyodbc"]
    assert [it.subject.split()[-1] for it in recording.fixture.omissions if it.kind == "unrecorded"] == clients
    wait_for("the gauges", lambda: [gauge(lab, client) for client in clients] == [1, 1, 1])


def test_what_a_supported_library_does_not_record_gets_one_warning(lab):
    body = """
    import grpc
    from django.core.cache.backends.locmem import LocMemCache
    cache, upload = LocMemCache("a", {}), grpc.insecure_channel(os.environ["ADDRESS"]).stream_unary("/tiny.Things/Get")
    for n in events():
        cache.set(n, upload(iter([b"a"]), timeout=30))
    """
    recording = lab.record(body, env={"ADDRESS": grpc_server(lab)}, python=python_with_drivers())
    streams, cached = (line for line in recording.service.log.splitlines() if "may not replay" in line)
    assert "streams its requests" in streams and cached.endswith("locmem:LocMemCache.*'")
    assert [it.kind for it in recording.fixture.omissions].count("unrecorded") == 2


def test_a_boundary_stores_a_result_that_is_data_and_warns_of_any_other(lab, env):
    body = """
    import quotes
    for n in events():
        out(quotes.get_quote(n).cents)
        if n == 3:
            quotes.get_worker()
    """
    recording = lab.record(body, (1, 2, 3), "--boundary", "quotes:get_*", env=env)
    (warning,) = (line for line in recording.service.log.splitlines() if "may not replay" in line)
    assert "threading.Thread in the result of quotes.get_worker" in warning
    replay = "replay", recording.fixture.id, "--store", lab.folder / "store", "--env", f"PYTHONPATH={env['PYTHONPATH']}"
    _, refused = lab.ask(*replay, cwd=recording.build.folder)
    assert refused["verdict"] == "incomplete" and "KREPLAY_STATE_CLASS=quotes:Quote" in str(refused)
    _, allowed = lab.ask(*replay, "--env", "KREPLAY_STATE_CLASS=quotes", cwd=recording.build.folder)
    assert allowed["outputs"]["identical"] == 3


def test_recorded_connections_and_other_processes_get_no_warning(lab, port, env, redis):
    body = f"""
    import kreplay, redis, socket, subprocess, urllib.request
    cache = redis.Redis(port={redis.port}, single_connection_client=True)
    @kreplay.effect
    def ping():
        socket.create_connection(("127.0.0.1", {port})).close()
        subprocess.run([sys.executable, "-c", "import stockroom; stockroom.Client({port})"], check=True)
    ping()
    try:
        urllib.request.urlopen("http://127.0.0.1:{port}/", timeout=0.05)
    except OSError:
        pass
    for n in events():
        out(n)
    """
    recording = lab.record(body, env=env)
    assert "will not replay" not in recording.service.log and not recording.fixture.omissions


@pytest.mark.parametrize("size", [0, 200_000], ids=["read in place", "read in a child"])
def test_state_that_a_snapshot_leaves_out_gets_one_warning(lab, size):
    body = f"""
    large, ids = {{n: [n] for n in range({size})}}, (n for n in range(9999))
    for n in events():
        out(next(ids))
        time.sleep(0.01)
    """
    lab.sidecar()
    service = lab.run(lab.build(body), "--window", 2)

    def is_counted():
        lab.feed(range(10), boom=False)
        return gauge(lab, "state") == 1

    wait_for("the gauge", is_counted, 60)
    [warning] = [line for line in service.log.splitlines() if "snapshots leave out" in line]
    assert "ids" in warning and "kreplay.state" in warning


def doctor(lab, build, env, *arguments):
    lab.feed(range(8), boom=False)
    return lab.kreplay("doctor", "--messages", 8, *arguments, cwd=build.folder, env=lab.env | env)


def test_the_doctors_boundaries_make_the_service_ready(lab, port, env):
    build = lab.build(STOCK.replace("PORT", str(port)))
    first = doctor(lab, build, env, "--", *build.command)
    assert first.stdout.startswith("not_ready"), first.stdout + first.stderr
    arguments = shlex.split(first.stdout.rpartition("Next: kreplay doctor")[2])
    assert arguments[:4] == ["--boundary", "stockroom:connect", "--boundary", "stockroom:Client.*"]
    # A replay inherits no PYTHONPATH, so the build itself says where the library is.
    source = build.folder / "service.py"
    source.write_text(f"import sys; sys.path.append({env['PYTHONPATH']!r})\n{source.read_text()}")
    second = doctor(lab, build, {"IN": lab.into}, *arguments)
    assert second.stdout.startswith("ready"), second.stdout + second.stderr


def test_a_console_script_is_code_and_a_known_cause_is_named(lab):
    (drop := lab.folder / "drop").mkdir()
    body = f"""
    def main():
        for n in events():
            out(len(os.listdir("{drop}")))
            open(f"{drop}/{{n}}", "w").close()
    """
    build, script = lab.build(body), lab.folder / "bin" / "tiny"
    script.parent.mkdir()
    script.write_text(f"#!{sys.executable}\nimport sys; sys.path.append('.')\nimport service; service.main()\n")
    script.chmod(0o755)
    done = doctor(lab, build, {}, "--package", "service", "--", script)
    assert "bin/tiny" not in done.stdout, done.stdout
    assert "likely cause first: service.py" in done.stdout and "lists the folder" in done.stdout, done.stdout
