"""Each start method of multiprocessing, with workers that return, raise, exit and are killed."""

import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import _consumer


def first_value():
    return next(_consumer.messages()).value()


def end(how):
    stream = _consumer.start()
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(3) if how == "exit" else 1 / 0
    return stream


def call(function):
    return type(function())


if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        context = multiprocessing.get_context(method)
        with ProcessPoolExecutor(1, context) as pool:
            print(pool.submit(first_value).result(), list(pool.map(call, [time.time, os.getpid])))
    for how in ("exit", "raise", "killed"):
        worker = multiprocessing.get_context("fork").Process(target=end, args=(how,))
        worker.start()
        worker.join()
        print(how, worker.exitcode, sorted(vars(worker)))
