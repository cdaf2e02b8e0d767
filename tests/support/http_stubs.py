"""HTTP servers on loopback: a proxy that makes MinIO behave like a worse store, and a webhook's receiver."""

import http.client
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(stack, answer):
    """`answer(request, body)` gives a status, headers and a body. Returns the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, data = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            try:
                self.send_response_only(status)
                for name, value in {"Content-Length": len(data), **headers, "Connection": "close"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)
            except ConnectionError:  # the client has given up
                pass

        do_PUT = do_POST = do_HEAD = do_DELETE = do_GET

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    stack.callback(server.server_close)
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def use_only(monkeypatch, variables):
    """Leaves this process no cloud settings or proxy but these."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in {"AWS_EC2_METADATA_DISABLED": "true", **variables}.items():
        monkeypatch.setenv(name, str(value))


class StoreProxy:
    """Like GCS, it answers 429 to a write within a second of the last one to that object."""

    def __init__(self, stack, minio):
        self._port, self._lock, self._written_at = minio.port, threading.Lock(), {}
        self.written, self.throttled = [], []
        self.intercept = lambda request, forward: forward()
        self.env = minio.env | {"AWS_ENDPOINT": serve(stack, self._answer)}

    def _answer(self, request, body):
        return self.intercept(request, lambda: self._forward(request, body))

    def _forward(self, request, body):
        if request.command == "PUT":
            with self._lock:
                if time.monotonic() < self._written_at.get(request.path, 0) + 1:
                    self.throttled.append(request.path)
                    return 429, {}, b""
                self._written_at[request.path] = time.monotonic()
                self.written.append(request.path)
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        connection.request(request.command, request.path, body, dict(request.headers))
        reply = connection.getresponse()
        answer = reply.status, dict(reply.getheaders()), reply.read()
        connection.close()
        return answer


class Receiver:
    """Answers with `statuses` first, and then with 200. While `is_open` is clear it does not answer."""

    SECRET = "T0-s3cr3t"

    def __init__(self, stack):
        self.requests, self.accepted, self.statuses, self.is_open = [], [], [], threading.Event()
        self.is_open.set()
        self.url = f"{serve(stack, self._answer)}/services/{self.SECRET}"
        stack.callback(self.is_open.set)

    def _answer(self, request, body):
        self.requests.append(request)
        self.is_open.wait()
        status = self.statuses.pop(0) if self.statuses else 200
        if status == 200:
            self.accepted.append(json.loads(body))
        return status, {"Location": self.url, "Retry-After": "30"}, self.url.encode()
