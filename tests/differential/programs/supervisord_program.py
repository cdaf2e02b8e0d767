"""Becomes supervisord, which runs a consumer until that asks it to shut down."""

import os
import signal
import sys
import tempfile
import time

import _consumer

if sys.argv[1:] == ["consume"]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(os.write(1, b"asked to stop\n") * 0))
    stream = _consumer.start()
    print(next(stream).value(), flush=True)
    os.kill(os.getsid(0), signal.SIGTERM)
    time.sleep(60)

folder = tempfile.mkdtemp()
with open(f"{folder}/supervisord.conf", "w") as file:
    file.write(
        f"[supervisord]\nnodaemon=true\nsilent=true\nlogfile={folder}/log\npidfile={folder}/pid\n"
        f"[program:consumer]\ncommand={sys.executable} {os.path.abspath(__file__)} consume\n"
        "startsecs=0\nautorestart=false\nstdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\n"
    )
os.execv(sys.executable, [sys.executable, "-m", "supervisor.supervisord", "-c", f"{folder}/supervisord.conf"])
