"""Is a gunicorn master, which is told by signals to add a worker and to stop."""

import os
import queue
import signal
import socket
import sys
import threading
import urllib.request

from gunicorn.app.base import BaseApplication

listener = socket.create_server(("127.0.0.1", 0))
URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
forks = queue.SimpleQueue()


class Application(BaseApplication):
    def load_config(self):
        self.cfg.set("bind", f"fd://{os.dup(listener.fileno())}")
        self.cfg.set("pre_fork", lambda server, worker: forks.put(worker.age))
        if "control_socket_disable" in self.cfg.settings:
            self.cfg.set("control_socket_disable", True)

    def load(self):
        import _web_app

        return _web_app.app


def operate():
    print("worker", forks.get(), urllib.request.urlopen(URL).read(), flush=True)
    os.kill(os.getsid(0), signal.SIGTTIN)
    print("worker", forks.get(), urllib.request.urlopen(URL).status, flush=True)
    os.kill(os.getsid(0), signal.SIGTERM)


threading.Thread(target=operate, daemon=True).start()
sys.exit(Application().run())
