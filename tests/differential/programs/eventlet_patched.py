"""Green threads, sockets and subprocesses under eventlet, with state that is large enough for a forked snapshot."""

import eventlet

eventlet.monkey_patch()

import _green

_green.run()
