"""The clocks and draws that seams replace, as they were before. The tap takes its own from here.

A library's seam is imported late, and `from time import time` would give it the replacement.
"""

from os import getpid, urandom
from time import clock_gettime_ns, monotonic, process_time, sleep, thread_time, time

__all__ = ["clock_gettime_ns", "getpid", "monotonic", "process_time", "sleep", "thread_time", "time", "urandom"]
