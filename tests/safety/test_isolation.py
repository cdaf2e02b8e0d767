"""A replay cannot reach out. Each attempt is aimed at a listener or a file that the test has made."""

import os
import select
import socket
import struct
import sys

import pytest
from support.lab import Lab

from kreplay.replay.builds import Build
from kreplay.tap.core import wire
from kreplay.tap.replay import seccomp_listener

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernel's layers are Linux's")
SERVICE = """
import ctypes, socket, struct, subprocess
libc = ctypes.CDLL(None, use_errno=True)

def native(family, kind, address):
    return libc.connect(libc.socket(family, kind, 0), address, len(address))

def inet(port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)

def attempt():
    pass

for event in events():
    out(event)
    if event == 2:
        try:
            attempt()
        except Exception:
            pass
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("isolation"), broker) as lab:
        yield lab.record(SERVICE)


def replay_with(recording, code, needs="seams", **environment):
    """A build that has mended the failure, and runs the code while it handles the second message."""
    build = recording.edited(
        "def attempt():\n    pass", f"def attempt():\n    {code}", 'raise Boom("the end")', "continue"
    )
    execution = recording.replay(Build(build.name, build.folder, build.command, environment))
    if needs not in execution.layers:
        pytest.skip(f"this kernel has no {needs}")
    return execution.as_json(), execution.judgement.trace.log


@pytest.fixture
def listeners(tmp_path_factory):
    """Fails the test if anything reaches one."""
    tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 0))
    unix = socket.create_server(str(tmp_path_factory.mktemp("u") / "s"), family=socket.AF_UNIX)
    with tcp, udp, unix:
        yield {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1], "unix": unix.getsockname()}
        assert select.select([tcp, udp, unix], [], [], 0)[0] == []


def test_without_an_attempt_the_build_passes_and_the_c_librarys_probes_do_not_count(recording):
    code = "import pwd, grp; pwd.getpwuid(0), grp.getgrgid(0), socket.if_nameindex, socket.getaddrinfo(None, 80)"
    report, _ = replay_with(recording, code)
    assert (report["verdict"], report["blocked"]) == ("fixed", [])


@pytest.mark.parametrize(
    ("code", "blocked", "needs"),
    [
        ("socket.create_connection(('127.0.0.1', {tcp}))", "a connection to 127.0.0.1:{tcp}", "seams"),
        ("socket.socket(socket.AF_UNIX).connect('{unix}')", "a connection to {unix}", "seams"),
        ("subprocess.run(['bash', '-c', 'echo > /dev/tcp/127.0.0.1/{tcp}'])", "the program bash", "seams"),
        (
            "os.posix_spawnp('bash', ['bash', '-c', 'echo > /dev/tcp/127.0.0.1/{tcp}'], {{}})",
            "the program bash",
            "seams",
        ),
        ("native(2, 1, inet({tcp}))", "a connection by native code to 127.0.0.1:{tcp}", "warden"),
        ("native(1, 1, b'\\1\\0{unix}')", "a connection by native code to {unix}", "warden"),
        ("import _socket; _socket.socket().connect(('127.0.0.1', {tcp}))", "native code to 127.0.0.1:{tcp}", "warden"),
        ("libc.system(b\"bash -c 'echo > /dev/tcp/127.0.0.1/{tcp}'\")", "native code to 127.0.0.1:{tcp}", "warden"),
        ("libc.sendto(libc.socket(2, 1, 0), b'x', 1, socket.MSG_FASTOPEN, inet({tcp}), 16)", ":{tcp}", "warden"),
    ],
)
def test_a_connection_gets_nowhere_and_no_except_turns_it_into_a_pass(recording, listeners, code, blocked, needs):
    report, _ = replay_with(recording, code.format(**listeners), needs)
    assert (report["verdict"], report["messages"], report["failure"]) == ("incomplete", 2, None)
    assert len(report["blocked"]) == 1 and report["blocked"][0].endswith(blocked.format(**listeners))


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp}))", "seams"),
        ("libc.sendto(libc.socket(2, 2, 0), b'x', 1, 0, inet({udp}), 16)", "warden"),
    ],
)
def test_datagrams_vanish_and_are_listed(recording, listeners, code, needs):
    report, _ = replay_with(recording, code.format(**listeners), needs)
    assert report["verdict"] == "fixed" and report["blocked"][0].endswith(f"127.0.0.1:{listeners['udp']}")


def inet(host, port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H", port) + socket.inet_aton(host) + bytes(8)


@pytest.mark.parametrize(
    ("address", "protocol", "event"),
    [
        (b"\1\0/var/run/nscd/socket\0", b"UNIX", None),
        (b"\1\0/run/systemd/userdb/io.systemd.Machine", b"UNIX", None),
        (b"\1\0/run/systemd/resolve/io.systemd.Resolve", b"UNIX", wire.STOPPED),
        (b"\1\0/var/run/postgresql/.s.PGSQL.5432", b"UNIX", wire.STOPPED),
        (inet("192.0.2.1", 53), b"UDP", wire.STOPPED),
        (inet("192.0.2.1", 0), b"UDP", None),
        (inet("192.0.2.1", 4317), b"TCP", wire.BLOCKED),
        (b"", b"", wire.STOPPED),
    ],
)
def test_what_the_warden_makes_of_an_address(address, protocol, event):
    judged = seccomp_listener.judge(address, protocol, connecting=True)
    assert (judged and judged[0]) == event


def state_of(folder):
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("steps", "needs"),
    [
        (
            [
                "open(F, 'w').write('new')",
                "print('reads', open(F).read())",
                "os.chmod(F, 0)",
                "open('/proc/self/root' + F + '2', 'w').close()",
                "os.rename(F, F + '3')",
                "os.mkdir(D + '/new')",
                "__import__('shutil').rmtree(D + '/inner')",
            ],
            "seams",
        ),
        (
            [
                "libc.creat(F.encode(), 0o600), libc.truncate(F.encode(), 0), libc.unlink(F.encode())",
                "libc.mkdir(D.encode() + b'/new', 0o700), libc.symlink(b'x', F.encode() + b'2')",
                "libc.system(b'rm -r ' + D.encode() + b'/inner')",
            ],
            "landlock",
        ),
    ],
)
def test_the_users_files_stay_as_they_were(recording, tmp_path, steps, needs):
    (tmp_path / "inner").mkdir()
    for name in ("file", "inner/file"):
        (tmp_path / name).write_text("old")
    before = state_of(tmp_path)
    code = "; ".join([f"D = {str(tmp_path)!r}; F = D + '/file'", *steps, "print('all tried')"])
    _, log = replay_with(recording, code, needs)
    assert "all tried" in log and ("reads new" in log or needs != "seams")
    assert state_of(tmp_path) == before


def test_the_build_sees_none_of_the_controllers_credentials(recording, tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    for name in (".aws/credentials", "notes"):
        (tmp_path / name).write_text("made-up")
    for name in ("AWS_SECRET_ACCESS_KEY", "KREPLAY_KAFKA_SASL_PASSWORD", "KREPLAY_JOURNAL"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("HOME", str(tmp_path))
    paths = [f"{tmp_path}/notes", f"{tmp_path}/.aws/credentials", f"/proc/{os.getpid()}/environ"]
    code = f"print(dict(os.environ), [libc.open(path.encode(), 0) >= 0 for path in {paths}])"
    _, log = replay_with(recording, code, "landlock")
    assert "made-up" not in log and "[True, False, False]" in log


def test_the_machines_shared_memory_is_not_written_and_multiprocessing_still_works(recording):
    name = f"kreplay-test-{os.getpid()}"
    code = f"""import multiprocessing
    from multiprocessing.shared_memory import SharedMemory
    lock, slots, inbox = multiprocessing.Lock(), multiprocessing.Semaphore(1), multiprocessing.Queue()
    with lock:
        inbox.put(7)
        print("locks", lock.acquire(timeout=0.01), slots.acquire(False), slots.acquire(False), inbox.get())
    block = SharedMemory("{name}-python", create=True, size=1)
    block.buf[0] = 9
    again = SharedMemory("{name}-python")
    print("memory", again.buf[0], libc.open(b"/dev/shm/{name}-native", os.O_CREAT | os.O_WRONLY, 0o600))"""
    try:
        report, log = replay_with(recording, code, "landlock")
    finally:
        written = [os.unlink(f"/dev/shm/{entry}") for entry in os.listdir("/dev/shm") if entry.startswith(name)]
    assert (report["verdict"], written) == ("fixed", [])
    assert "locks False True False 7\nmemory 9 -1" in log
