"""Spreads work over the machine's cores, in child processes that are sent MessagePack and answer with it.

`multiprocessing` would exchange pickles, and would import the program's main module again in each child.
"""

import gc
import os
import queue
import signal
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, TypeVar, get_type_hints

import msgspec

from kreplay.model import errors
from kreplay.model.errors import InternalError, KreplayError
from kreplay.model.text import well_formed

Setup = TypeVar("Setup")
Item = TypeVar("Item")
Result = TypeVar("Result")
# The working folder is the service's, and its modules must not take the place of kreplay's libraries.
_CHILD = f"import sys; sys.path = [it for it in sys.path if it]; import {__name__} as it; it._serve(*sys.argv[1:])"
_AHEAD = 4  # items for each process that may be under way, or done and not yet taken


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_processes(
    work: Callable[[Setup, Item], Result], setup: Setup, items: Sequence[Item], most_processes: int
) -> Generator[Result, None, None]:
    """Yields `work(setup, item)` for each item, in order. With one item or one process, no child is started.

    `work` is a module's function, whose annotations msgspec can decode. A KreplayError in it is raised here. Closing
    the iterator ends the children.
    """
    count = min(most_processes, len(items))
    if count <= 1:
        yield from (work(setup, item) for item in items)
        return
    command = [sys.executable, "-c", _CHILD, work.__module__, work.__name__, str(gc.get_threshold()[0])]
    children = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(count)]
    idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
    for child in children:
        idle.put(child)

    def ask(item: Item) -> Result:
        child = idle.get()
        try:
            result: Result = _exchange(child, (setup, item), get_type_hints(work)["return"])
            return result
        finally:
            idle.put(child)

    pool = ThreadPoolExecutor(count)
    under_way: deque[Future[Result]] = deque()
    try:
        for item in items:
            under_way.append(pool.submit(ask, item))
            if len(under_way) >= _AHEAD * count:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        for child in children:
            child.send_signal(signal.SIGINT)  # unlike SIGTERM, it lets a child clean up
        pool.shutdown(cancel_futures=True)
        for child in children:
            with suppress(OSError):
                child.communicate()


def _exchange(child: "subprocess.Popen[bytes]", request: object, as_type: Any) -> Any:
    assert child.stdin is not None and child.stdout is not None
    with suppress(BrokenPipeError):
        _write(child.stdin, request)
    if not (data := _read(child.stdout)):
        raise InternalError(f"a child process ended with status {child.wait()}", "If memory is short, try --jobs 1.")
    error, result = msgspec.msgpack.decode(data, type=tuple[dict[str, str] | None, msgspec.Raw])
    if error is not None:
        raise errors.from_json(error)
    return msgspec.msgpack.decode(result, type=as_type)


def _write(file: IO[bytes], message: object) -> None:
    data = msgspec.msgpack.encode(well_formed(message))
    file.write(len(data).to_bytes(8, "big") + data)
    file.flush()


def _read(file: IO[bytes]) -> bytes:
    return file.read(int.from_bytes(file.read(8), "big"))


def _serve(module: str, name: str, gc_threshold: str) -> None:
    """A child's main function. It ends when the parent closes its input."""
    gc.set_threshold(int(gc_threshold))
    with suppress(KeyboardInterrupt, BrokenPipeError):
        work = getattr(import_module(module), name)
        types = list(get_type_hints(work).values())[:2]
        answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a format plug-in may print
        while data := _read(sys.stdin.buffer):
            parts = msgspec.msgpack.decode(data, type=list[msgspec.Raw])
            arguments = [msgspec.msgpack.decode(part, type=it) for part, it in zip(parts, types, strict=True)]
            try:
                _write(answers, (None, work(*arguments)))
            except KreplayError as error:
                _write(answers, (error.as_json(), None))
            except Exception as error:  # its message may quote a payload
                if os.environ.get("KREPLAY_TRACEBACK"):
                    traceback.print_exception(error)
                _write(answers, (errors.as_internal(error).as_json(), None))
