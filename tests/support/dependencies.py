"""What the tiny services of tests/tap/calls call: an HTTP server that misbehaves, a registry and databases."""

import gzip
import itertools
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from support.interpreters import python_with
from support.servers import Process, free_port, program

LIBRARIES = (
    "confluent-kafka[avro,protobuf,json,schemaregistry]",
    *("requests", "httpx", "aiohttp", "redis", "psycopg[binary,pool]", "sqlalchemy[asyncio]"),
)
OLDEST = (
    "confluent-kafka[avro,protobuf,json,schemaregistry]==2.6.0",
    *("requests==2.28.2", "urllib3==1.26.20", "httpx==0.25.2", "aiohttp==3.9.5", "redis==5.0.8"),
    *("psycopg[binary]==3.1.20", "psycopg-pool==3.2.2", "sqlalchemy[asyncio]==2.0.30"),
)

DRIVERS = (
    *("confluent-kafka", "psycopg2-binary", "pymysql", "django", "sqlalchemy[asyncio]", "asyncpg", "pymongo", "boto3"),
    *("grpcio", "protobuf", "grpcio-health-checking"),
)


def python_with_drivers():
    """Apart from `python()`, because Django would choose psycopg 3 over psycopg2."""
    return python_with(*DRIVERS)


def python():
    """The newest libraries; with KREPLAY_TEST_OLDEST=1, the oldest that are supported."""
    if os.environ.get("KREPLAY_TEST_OLDEST"):
        return python_with(*OLDEST, version="3.10")
    return python_with(*LIBRARIES)


def calls(fixture, seam):
    return [record for record in fixture.all_records() if getattr(record, "seam", None) == seam]


def borrowed(execution):
    """The report's notes about calls that were given another call's recorded answer."""
    return [f"{it['subject']}: {it['reason']}" for it in execution.as_json()["omissions"] if it["kind"] == "answer"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body, *headers, length=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        lines = [f"HTTP/1.1 {status} {self.responses[status][0]}", "Content-Type: application/json", *headers]
        if "Transfer-Encoding: chunked" not in headers and "Connection: close" not in headers:
            lines.append(f"Content-Length: {length or len(body)}")
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + (b"" if self.command == "HEAD" else body))

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "chunked" in self.headers.get("Transfer-Encoding", "") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            self.rfile.readline()
        self.server.seen.append((self.command, self.path, body))
        self.server.answer(self, unquote(self.path.partition("?")[0]), body)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = serve


class Server(ThreadingHTTPServer):
    def __init__(self, lab, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.seen = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}", []
        self._numbers = itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        lab.callback(self.server_close)
        lab.callback(self.shutdown)

    def handle_error(self, *_):
        pass  # clients that time out hang up

    def answer(self, request, path, body):
        """No two answers are alike, so a replay cannot be right by chance."""
        fresh = {"number": next(self._numbers), "sent": len(body)}
        text = json.dumps(fresh).encode()
        match path.split("/")[1:]:
            case ["status", status]:
                request.reply(int(status), b"" if status == "204" else fresh)
            case ["gzip"]:
                request.reply(200, gzip.compress(text), "Content-Encoding: gzip")
            case ["chunked"]:
                request.reply(200, b"3\r\n%b\r\n" % text[:3], "Transfer-Encoding: chunked")
                time.sleep(0.02)
                request.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(text) - 3, text[3:]))
            case ["until-close"]:
                request.reply(200, text, "Connection: close")
                request.close_connection = True
            case ["redirect"]:
                request.reply(302, b"", "Location: /plain")
            case ["large", size]:
                request.reply(200, b"x" * int(size))
            case ["token"]:
                request.reply(200, {"access_token": "issued-4f9a8b7c"}, "Set-Cookie: session=baked-1d2e3f; Path=/")
            case ["after", milliseconds]:
                time.sleep(int(milliseconds) / 1000)
                request.reply(200, fresh)
            case ["slow"]:
                time.sleep(3)
            case ["stalls" | "short" as how]:
                request.reply(200, text, length=500)
                time.sleep(3 if how == "stalls" else 0.02)
                request.close_connection = True
            case ["reset" | "hang-up" | "garbage" as how]:
                request.wfile.write(b"SSH-2.0\r\n\r\n" if how == "garbage" else b"")
                if how == "reset":
                    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    request.connection.close()
                request.close_connection = True
            case _:
                request.reply(200, fresh, f"X-Number: {fresh['number']}")


class Registry(Server):
    """As much of Confluent's REST API as its serializers use."""

    def __init__(self, lab):
        super().__init__(lab)
        self.entries = []

    def register(self, subject, schema):
        versions = [entry for entry in self.entries if entry["subject"] == subject]
        known = next((entry for entry in versions if entry["schema"] == schema["schema"]), None)
        if known is None:
            known = {**schema, "subject": subject, "version": len(versions) + 1, "id": len(self.entries) + 1}
            self.entries.append(known)
        return known

    def answer(self, request, path, body):
        found = []
        if asked := re.fullmatch(r"/schemas/ids/(\d+)", path):
            found = [
                {name: value for name, value in entry.items() if name in ("schema", "schemaType", "references")}
                for entry in self.entries
                if entry["id"] == int(asked[1])
            ]
        elif asked := re.fullmatch(r"/subjects/(.+)/versions/(\w+)", path):
            found = [
                it for it in self.entries if it["subject"] == asked[1] and asked[2] in ("latest", str(it["version"]))
            ]
        elif asked := re.fullmatch(r"/subjects/(.+?)(/versions)?", path):
            entry = self.register(asked[1], json.loads(body))
            found = [{"id": entry["id"]} if asked[2] else entry]
        request.reply(*((200, found[-1]) if found else (404, {"error_code": 40403, "message": "Not found"})))


class Postgres:
    """A cluster in a folder of its own. PostgreSQL refuses to run as root, so root runs it as `nobody`."""

    def __init__(self):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        programs = (versions[-1] if versions else Path(program("initdb"))).parent
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="kreplay-postgres-")), free_port()
        account = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        if account:
            shutil.chown(self._folder, "nobody")
        data, options = self._folder / "data", {"cwd": self._folder, **account}
        initdb = [programs / "initdb", "-D", data, "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **options)
        settings = ["-h", "127.0.0.1", "-p", self.port, "-k", "", "-F", "-c", "TimeZone=Asia/Kathmandu"]
        self._process = Process(self._folder / "log", [programs / "postgres", "-D", data, *settings], **options)
        self._process.wait_for_line("ready to accept connections")
        self._psql, self.url = programs / "psql", f"postgresql://tester:hunter2hunter2@127.0.0.1:{self.port}/postgres"

    def ask(self, sql):
        return subprocess.run([self._psql, "-XAtc", sql, self.url], check=True, capture_output=True, text=True).stdout

    def close(self):
        self._process.popen.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)


class MariaDb:
    """A server with an empty database `app`, and no accounts: it takes any user and password."""

    def __init__(self):
        server = shutil.which("mariadbd", path="/usr/sbin") or program("mariadbd")
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="kreplay-mariadb-")), free_port()
        (self._folder / "data" / "app").mkdir(parents=True)
        options = ["--no-defaults", f"--datadir={self._folder / 'data'}", "--socket=socket", "--skip-grant-tables"]
        options += ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        options += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--character-set-server=utf8mb4"]
        if os.geteuid() == 0:
            options.append("--user=root")
        self._process = Process(self._folder / "log", [server, *options])
        self._process.wait_for_line("ready for connections")
        self.url = f"mysql+pymysql://tester:hunter2hunter2@127.0.0.1:{self.port}/app"

    def close(self):
        self._process.kill()
        shutil.rmtree(self._folder)


class MongoDb:
    """A replica set of one, so that it has transactions."""

    def __init__(self):
        self._folder, self.port = Path(tempfile.mkdtemp(prefix="kreplay-mongodb-")), free_port()
        options = ["--dbpath", self._folder, "--bind_ip", "127.0.0.1", "--port", self.port, "--nounixsocket"]
        options += ["--wiredTigerCacheSizeGB", 0.25, "--replSet", "tests"]
        self._process = Process(self._folder / "log", [program("mongod"), *options])
        self._process.wait_for_line("Waiting for connections")
        self.url = f"mongodb://127.0.0.1:{self.port}/?directConnection=true"
        initiate = (
            "import pymongo, sys, time; admin = pymongo.MongoClient(sys.argv[1]).admin\n"
            "admin.command('replSetInitiate', {'_id': 'tests', 'members': [{'_id': 0, 'host': sys.argv[2]}]})\n"
            "while not admin.command('hello')['isWritablePrimary']: time.sleep(0.05)"
        )
        subprocess.run([python_with_drivers(), "-c", initiate, self.url, f"127.0.0.1:{self.port}"], check=True)

    def close(self):
        self._process.kill()
        shutil.rmtree(self._folder)


GRPC_SERVER = """
import grpc, itertools, json, sys, time
from concurrent.futures import ThreadPoolExecutor
from grpc_health.v1 import health, health_pb2_grpc
numbers = itertools.count()
def get(request, context):
    context.set_trailing_metadata([("x-number", str(next(numbers))), ("x-raw-bin", b"\\xff")])
    if request == b"slow":
        time.sleep(1)
    if request == b"late":
        time.sleep(0.1)
    if request == b"missing":
        context.abort(grpc.StatusCode.NOT_FOUND, f"no such thing ({next(numbers)})")
    return json.dumps({"number": next(numbers)}).encode()
def watch(request, context):
    yield from (b"%d" % next(numbers) for _ in range(3))
    if request == b"missing":
        context.abort(grpc.StatusCode.ABORTED, "broken off")
server = grpc.server(ThreadPoolExecutor(16))
handlers = dict.fromkeys(("Get", "Put"), grpc.unary_unary_rpc_method_handler(get))
handlers["Watch"] = grpc.unary_stream_rpc_method_handler(watch)
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("tiny.Things", handlers)])
health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
server.add_insecure_port(sys.argv[1])
server.start()
print("serving", flush=True)
server.wait_for_termination()
"""


def grpc_server(lab):
    """Starts a server of tiny.Things, in which no two answers are alike, and of health checks. Returns its address."""
    address = f"127.0.0.1:{free_port()}"
    lab.start("grpc", python_with_drivers(), "-c", GRPC_SERVER, address).wait_for_line("serving")
    return address
