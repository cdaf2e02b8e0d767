"""A small payments service to make replay jobs of, and a Studio on loopback with a client for it."""

import http.client
import json
import re
import threading
from dataclasses import dataclass, replace

import jsonschema
from msgspec import structs

from kreplay.model import failures
from kreplay.server.studio import openapi
from kreplay.server.studio.server import Server, open_studio
from kreplay.storage.store import incidents

PAYMENTS = """
def pay(event):
    out({"user": event["user"], "cents": event["amount"] * 100})

for event in events():
    pay(event)
    producer.flush()
"""
EVENTS = [*({"user": f"u{n}", "amount": n} for n in (1, 2, 3)), {"user": "u4", "amount": None}]
FIX = 'event["amount"] * 100', '(event["amount"] * 100 if type(event.get("amount")) is int else 0)'
DOCUMENT = openapi.document()


def payments(lab):
    """The fixture of a crash on a null amount, and its builds by name."""
    recording = lab.record(PAYMENTS, EVENTS, boom=False)
    builds = {"live": recording.build, "fix": recording.edited(*FIX)}
    return recording, {name: replace(build, name=name) for name, build in builds.items()}


def stored(store, fixture, service, time=100.0):
    """Stores a fixture as an incident, and gives its id."""
    fixture = replace(fixture, process=structs.replace(fixture.process, service=service))
    occurrence = incidents.Occurrence(failures.signature(service, fixture.failure), service, "one", time)
    return incidents.add(store, "test", occurrence, lambda _: fixture)[1].id


@dataclass
class Reply:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        return self.status, self.json["error"]["code"]


@dataclass
class Client:
    """Holds every answer of the API to the OpenAPI document."""

    url: str
    token: str | None = None

    def as_(self, token):
        return replace(self, token=token)

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        _hold_to_the_document(method, path.partition("?")[0], reply)
        return reply

    def get(self, path, **options):
        return self.send("GET", "/api/v1" + path, **options)

    def post(self, path, body=None, **options):
        return self.send("POST", "/api/v1" + path, body, **options)

    def pages(self, path):
        pages = [self.get(path).json]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(self.get(f"{path}&cursor={cursor}").json)
        return [page["items"] for page in pages]


def _hold_to_the_document(method, path, reply):
    for template, operations in DOCUMENT["paths"].items():
        if re.fullmatch(template.replace("{id}", "[^/]+"), path) and method.lower() in operations:
            content = operations[method.lower()]["responses"][str(reply.status)]["content"]
            if schema := content[reply.headers["Content-Type"]].get("schema"):
                jsonschema.Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(reply.json)


def serve(lab, builds=None, tokens=None, hosts=(), topic=None):
    if tokens:
        (lab.folder / "tokens").write_text(tokens)
    server, stop = Server("127.0.0.1:0", tokens and lab.folder / "tokens", hosts), threading.Event()
    thread = threading.Thread(target=server.serve, args=(open_studio(lab.store, builds or {}, topic=topic), stop))
    thread.start()
    lab.callback(thread.join)
    lab.callback(stop.set)
    return Client(server.url)
