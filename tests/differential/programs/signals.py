"""Gets every signal that can be handled, sent to the process that its supervisor started."""

import os
import signal
import time

import _consumer

stream = _consumer.start()
received = []
for number in sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}):
    signal.signal(number, lambda number, _: received.append(number))
    count = len(received)
    os.kill(os.getsid(0), number)
    while len(received) == count:
        time.sleep(0.002)
print(received, next(stream).value())
