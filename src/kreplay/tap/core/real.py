"""Functions as they were when the tap loaded, before any seam, mock or monkey patch replaced them.

The tap takes its own clocks and draws from here, so that they are not recorded as the service's. A library's seam is
imported late, when `from time import time` would give a wrapper, and `from _thread import …` might give gevent's.
Under gevent, even `os.read` and `os.write` can switch to another greenlet.
"""

from _thread import RLock, allocate_lock, get_ident, start_new_thread
from os import _exit as exit_now
from os import close, getpid, getppid, read, urandom, wait4, write
from time import clock_gettime_ns, monotonic, process_time, sleep, thread_time, time

__all__ = [
    "RLock",
    "allocate_lock",
    "clock_gettime_ns",
    "close",
    "exit_now",
    "get_ident",
    "getpid",
    "getppid",
    "monotonic",
    "process_time",
    "read",
    "sleep",
    "start_new_thread",
    "thread_time",
    "time",
    "urandom",
    "wait4",
    "write",
]
