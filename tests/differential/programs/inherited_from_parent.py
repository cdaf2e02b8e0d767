"""Prints what it has inherited from whoever started it."""

import os
import signal

print(os.getppid(), sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
print([(number, signal.getsignal(number)) for number in sorted(signal.valid_signals())])
