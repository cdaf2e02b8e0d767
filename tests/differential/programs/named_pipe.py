"""Reads a named pipe that lies inside its build, where the tap takes a digest of every file that is read."""

import os
import time

import _consumer

os.chdir(os.path.dirname(os.path.abspath(__file__)))
os.mkfifo("pipe")
writer = os.open("pipe", os.O_RDWR)
with open("pipe", "rb", buffering=0) as reader:
    os.write(writer, b"for the service")
    stream = _consumer.start()
    time.sleep(0.3)
    print(reader.read(99))
os.unlink("pipe")
