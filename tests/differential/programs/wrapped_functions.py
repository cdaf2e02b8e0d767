"""Looks at each function that the tap wraps in every way that a library might."""

import asyncio
import copy
import datetime
import functools
import inspect
import io
import multiprocessing
import os
import pickle
import random
import re
import socket
import sys
import threading
import time
import traceback
import uuid
import warnings
import weakref

import cloudpickle
import dill


class Later(datetime.datetime):
    pass


NAMES = """
    time.time time.time_ns time.monotonic time.perf_counter time.process_time_ns time.localtime time.gmtime time.ctime
    time.asctime time.strftime time.clock_gettime datetime.datetime.now datetime.datetime.utcnow datetime.datetime.today
    datetime.date.today Later.now Later.utcnow Later.today os.urandom os.getpid os.getppid os.fork os._exit os.wait
    os.waitpid os.execv os.execve open io.open socket.gethostname random.random random.getrandbits random.Random.seed
    uuid.uuid1 uuid.uuid4 sys.excepthook threading.Thread.start asyncio.BaseEventLoop.time os._Environ.__getitem__
    asyncio.BaseEventLoop.create_task multiprocessing.Process.start
"""


def show(label, function, *arguments, **keywords):
    try:
        result = function(*arguments, **keywords)
    except Exception as error:
        result = repr(error)
    print(" ", label, re.sub("0x[0-9a-f]+", "0x", str(result)))


def through(module, function):
    loaded = module.loads(module.dumps(function))
    return loaded == function, loaded.__qualname__


for name in NAMES.split():
    print(name)
    function = eval(name)
    show("repr", repr, function)
    show("signature", inspect.signature, function)
    for attribute in ("__name__", "__qualname__", "__module__", "__doc__", "__self__"):
        show(attribute, getattr, function, attribute)
    print(" ", inspect.isbuiltin(function), inspect.isfunction(function), inspect.isroutine(function))
    print(" ", function == eval(name), {function: 1}.get(eval(name)), copy.deepcopy(function) is function)
    print(" ", type("Holder", (), {"held": function})().held is function, weakref.ref(function)() is function)
    print(" ", functools.wraps(function)(lambda: None).__name__)
    for module in (pickle, cloudpickle, dill):
        show(module.__name__, through, module, function)
    show("too many arguments", function, *[None] * 9)
    show("unknown keyword", function, colour=1)
    show("not called", lambda function=function: function - 1)

show("size", os.urandom, -1)
show("clock", time.clock_gettime, "0")
show("time zone", datetime.datetime.now, "UTC")
show("format", time.strftime)
show("path", open, "a\0b")
print(
    type(Later.now()), type(Later.utcnow()), type(Later.today()), datetime.datetime.now(tz=datetime.timezone.utc).tzinfo
)
print(os.execve in os.supports_fd, type(uuid.uuid4()) is uuid.UUID, uuid.uuid4().is_safe)

by_value = cloudpickle.dumps(lambda now=datetime.datetime.now, clock=time.time: (type(now()), type(clock())))
print(pickle.loads(by_value)(), b"kreplay" in by_value)

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    datetime.datetime.utcnow()
print([(warning.filename, warning.lineno, str(warning.message)) for warning in caught])

try:
    open("/no/such/file")
except OSError:
    print(traceback.format_exc() if sys.version_info >= (3, 11) else "")
