"""What the programs for gevent and eventlet do once they have patched the standard library."""

import itertools
import socket
import subprocess
import threading
import time

import _consumer

STATE = {number: [number] for number in range(30_000)}


def echo(connection):
    with connection:
        while data := connection.recv(99):
            time.sleep(0.02)
            connection.sendall(data.upper())


def run():
    near, far = socket.socketpair()
    thread = threading.Thread(target=echo, args=(far,))
    thread.start()
    for message in itertools.islice(_consumer.messages(), 20):
        near.sendall(b"got " + message.value())
        print(near.recv(99))
    time.sleep(1)  # long enough for a snapshot's child to end
    near.close()
    thread.join()
    print(subprocess.run(["sh", "-c", "echo child; exit 3"], capture_output=True))
