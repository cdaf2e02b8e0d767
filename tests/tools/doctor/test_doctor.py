import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import dependencies
from support.lab import CLIENT_PRELUDE, KREPLAY

LOOP = "for n in events():\n    out(n)\n"


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


class Visit:
    def __init__(self, lab, body, *options, feed=range(8), boom=False, env=None, **building):
        self.build = lab.build(body, **building)
        lab.feed(feed, boom)
        arguments = "--messages", 8, *options, "--", *self.build.command
        done = lab.kreplay("doctor", "--json", *arguments, cwd=self.build.folder, env=lab.env | (env or {}))
        self.status, self.report, self.story = done.returncode, json.loads(done.stdout), done.stdout + done.stderr

    def marked(self):
        """The findings that the build's comments expect, as in `# expect: connection`."""
        return {
            (line.rpartition("# expect: ")[2], path.name, number)
            for path in self.build.folder.glob("*.py")
            for number, line in enumerate(path.read_text().splitlines(), 1)
            if "# expect: " in line
        }

    def found(self):
        return {(it["kind"], it["file"], it["line"]) for it in self.report["findings"]}

    def replays(self):
        return {it["start"]: it["text"].partition("@")[0] for it in self.report["replays"]}


def test_a_service_whose_every_input_is_covered_is_ready(lab, port):
    (lab.folder / "rates.json").write_text("[1, 2]")
    body = f"""
    import kreplay, logging, random, socket, subprocess, tempfile, urllib.request, uuid
    @kreplay.effect
    def outside(n):
        socket.create_connection(("127.0.0.1", {port})).close()
        return subprocess.check_output([sys.executable, "-c", "import os; print(len(os.listdir('/')))"], text=True)
    total, once = 0, outside(0)
    for n in events():
        total += n
        import decimal
        with tempfile.TemporaryDirectory() as folder:
            open(folder + "/work", "w").close()
        answer = urllib.request.urlopen("http://127.0.0.1:{port}/").read()
        out(total, once, answer, random.random(), uuid.uuid4(), time.time(), open("{lab.folder}/rates.json").read())
        producer.flush()
    """
    visit = Visit(lab, body)
    assert (visit.status, visit.report["verdict"], visit.found()) == (0, "ready", set()), visit.story
    assert visit.replays() == {"genesis": "ok", "snapshot": "ok"}
    genesis, snapshot = visit.report["replays"]
    assert 0 < snapshot["outputs_identical"] < genesis["outputs_identical"] == 8
    assert visit.report["ending"] == "was stopped with SIGTERM"
    assert len(lab.read(lab.out)) == 8  # it really ran, and the replays sent nothing
    assert sorted(os.listdir(visit.build.folder)) == ["service.py"]


def test_libraries_with_a_seam_are_no_finding_and_a_backlog_is_cut_short(lab, port, redis):
    body = f"""
    import aiohttp, asyncio, httpx, redis, requests, sqlite3
    cache, loop = redis.Redis(port={redis.port}, single_connection_client=True), asyncio.new_event_loop()
    database = sqlite3.connect("{lab.folder}/db")
    async def ask():
        url = "http://localhost:{port}/"
        async with httpx.AsyncClient(verify=False) as client, aiohttp.ClientSession() as session:
            return (await client.get(url)).text, await (await session.get(url)).text(), requests.get(url).text
    for n in events():
        out(cache.incr("n"), database.execute("SELECT 1").fetchall(), n % 4 or n > 8 or loop.run_until_complete(ask()))
    """
    visit = Visit(lab, body, feed=range(2000), python=dependencies.python())
    assert (visit.report["verdict"], visit.found()) == ("ready", set()), visit.story
    assert visit.report["messages"] < len(lab.read(lab.out))


def test_everything_that_no_seam_covers_is_named_by_its_line(lab, port):
    (lab.folder / "drop").mkdir()
    (lab.folder / "large").write_bytes(bytes(2 << 20))
    (lab.folder / "small").write_bytes(b"x")
    body = f"""
    import asyncio, http.client, socket, subprocess, threading, helper
    async def ask():
        await asyncio.create_task(asyncio.open_connection("127.0.0.1", {port}))  # expect: connection
    tickets = (n for n in range(1000))  # expect: state
    desk = helper.Desk()
    for n in events():
        socket.create_connection(("127.0.0.1", {port})).close()  # expect: connection
        http.client.HTTPConnection("127.0.0.1", {port}).connect()  # expect: connection
        asyncio.run(ask())
        threading.Thread(target=socket.create_connection, args=[("127.0.0.1", {port})]).start()  # expect: connection
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"n", ("127.0.0.1", {port}))  # expect: datagrams
        subprocess.run(["true", "hunter2"])  # expect: program
        os.system("PASSWORD=hunter2 true")  # expect: program
        os.listdir("{lab.folder}/drop")  # expect: listing
        open("{lab.folder}/large").close()  # expect: large_file
        os.close(os.open("{lab.folder}/small", os.O_RDONLY))  # expect: file
        open("seen.txt", "a").close()
        open("seen.txt").close()  # expect: file_state
        os.waitpid(os.fork() or os._exit(0), 0)  # expect: fork
        out(next(tickets), next(desk.turns), helper.price(n))
    """
    helper = """
    import functools
    class Desk:
        def __init__(self):
            self.turns = (n for n in range(1000))  # expect: state
    @functools.cache
    def price(n):  # expect: state
        return n
    """
    visit = Visit(lab, body, files={"helper.py": helper})
    assert (visit.status, visit.report["verdict"]) == (1, "not_ready")
    assert visit.found() == visit.marked(), visit.story
    assert all(it["remedy"] for it in visit.report["findings"])
    assert "hunter2" not in visit.story


def test_lost_state_shows_only_across_the_snapshot(lab):
    visit = Visit(lab, "ids = (n for n in range(99))  # expect: state\nfor n in events():\n    out(next(ids))")
    assert visit.replays() == {"genesis": "ok", "snapshot": "incomplete"}, visit.story
    assert (visit.report["verdict"], visit.found()) == ("not_ready", visit.marked())


def test_what_the_probe_cannot_see_is_caught_by_the_replays(lab):
    body = "for n in events():\n    out({'nonce': open('/dev/urandom', 'rb').read(8).hex()})"
    visit = Visit(lab, body)
    [finding] = visit.report["findings"]
    assert visit.report["verdict"] == "not_ready" and "value.nonce" in finding["what"], visit.story


def test_a_service_that_crashes_meanwhile_replays_its_crash(lab):
    visit = Visit(lab, LOOP, "--messages", 100, boom=True)
    assert visit.replays() == {"genesis": "still_failing", "snapshot": "still_failing"}, visit.story
    assert [(it["level"], it["kind"]) for it in visit.report["findings"]] == [("warning", "failure")]
    assert visit.report["ending"] == "exited with status 1"


def test_workers_that_a_supervisor_forks_are_no_finding(lab):
    body = """
    import multiprocessing
    def work():
        consumer, producer = Consumer(GROUP), Producer(SERVERS)
        consumer.subscribe([IN])
        while True:
            if (message := consumer.poll(0.1)) is not None:
                producer.produce(OUT, message.value())
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    """
    visit = Visit(lab, body, prelude=CLIENT_PRELUDE)
    assert (visit.report["verdict"], visit.found()) == ("ready", set()), visit.story


def test_an_idle_service_is_unproven_and_one_that_ignores_sigterm_is_killed(lab):
    body = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n" + LOOP
    visit = Visit(lab, body, "--seconds", 0.5, "--grace", 0.2, feed=())
    assert (visit.status, visit.report["verdict"]) == (1, "unproven"), visit.story
    assert "killed" in visit.report["ending"]


def test_an_unsupported_client_is_placed_at_its_import(lab):
    (lab.folder / "libraries").mkdir()
    (lab.folder / "libraries" / "pykafka.py").write_text("__version__ = '2.8.0'")
    env = {"PYTHONPATH": str(lab.folder / "libraries")}
    visit = Visit(
        lab, "import time\nimport pykafka  # expect: client\ntime.sleep(60)", "--seconds", 2, prelude="", env=env
    )
    assert (visit.report["verdict"], visit.found()) == ("not_ready", visit.marked()), visit.story


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["no-such-program"], 3, "there is no program"),
        ([KREPLAY[0], "-c", "raise SystemExit(4)"], 3, "exited with status 4 before its first poll"),
        ([KREPLAY[0], "-c", "pass"], 1, "no poll of a Kafka consumer"),
        ([KREPLAY[0], "-I", "-c", "pass"], 1, "never loaded"),
    ],
)
def test_a_command_that_is_no_consumer(lab, command, status, said):
    found, answer = lab.ask("doctor", "--", *command)
    assert found == status and said in json.dumps(answer), answer


def test_it_warns_first_and_never_leaves_the_service_running(lab):
    build = lab.build("print('pid', os.getpid(), 'is up', flush=True)\n" + LOOP)
    doctor = lab.start("doctor", *KREPLAY, "doctor", "--", *build.command, cwd=build.folder, env=lab.env)
    doctor.wait_for_line("is up")
    warning, _, rest = doctor.log.partition("pid ")
    assert "for real" in warning
    os.kill(doctor.pid, signal.SIGTERM)
    assert doctor.wait() == 130
    assert not os.path.exists(f"/proc/{rest.split()[0]}")
    assert not list(lab.folder.glob("kreplay-doctor-*"))


def test_an_option_of_its_own_never_reaches_the_service_by_mistake(lab):
    done = lab.kreplay("doctor", "touch", "started", "--seconds", 1)
    assert done.returncode == 2 and "--seconds would go to the service" in done.stderr
