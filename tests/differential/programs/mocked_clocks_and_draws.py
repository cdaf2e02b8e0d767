"""Mocks each source before and after the modules that use it are imported."""

import os
import time
from unittest import mock

import _consumer

stream = _consumer.start()
with mock.patch("os.urandom", lambda size: b"\7" * size), mock.patch("time.time", lambda: 86400.0 * 400):
    import datetime
    import random
    import uuid

    print(uuid.uuid4(), datetime.date.today().year)
print(uuid.uuid4() != uuid.uuid4(), datetime.date.today().year > 2000)

import asyncio

with mock.patch("time.time", return_value=86400 * 800):
    print(datetime.datetime.today().year, datetime.datetime.now().year > 2000, time.gmtime().tm_year > 2000)
with mock.patch("time.monotonic", return_value=5.0):
    print(asyncio.BaseEventLoop().time())
with mock.patch("os.urandom", side_effect=lambda size: b"\1" * size) as urandom:
    print(uuid.uuid4(), random.Random().random() != random.Random().random(), urandom.call_args_list)
with mock.patch.object(random.Random, "random", return_value=0.25):
    print(random.uniform(0, 8), random.random() != 0.25)
with mock.patch.object(random.Random, "getrandbits", lambda self, bits: 1):
    print(random.randrange(100))
with mock.patch("uuid.UUID", return_value="made by a mock"):
    print(type(uuid.uuid4()))
with mock.patch("time.time", autospec=True, return_value=1), mock.patch("os.getpid", wraps=os.getpid):
    print(time.time(), os.getpid() > 0)
with mock.patch("builtins.open", mock.mock_open(read_data="text")), mock.patch.dict(os.environ, COLOUR="red"):
    print(open("anything").read(), os.environ["COLOUR"], next(stream).value())
