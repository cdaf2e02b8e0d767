"""Which functions of `time` read the same clock. A READ record's source is the function's name."""

WALL, UPTIME, CPU = "wall", "uptime", "cpu"
CLOCKS = {"time": WALL, "monotonic": UPTIME, "perf_counter": UPTIME, "process_time": CPU, "thread_time": CPU}
