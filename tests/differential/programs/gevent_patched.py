"""Green threads, sockets and subprocesses under gevent, with state that is large enough for a forked snapshot."""

from gevent import monkey

monkey.patch_all()

import _green

_green.run()
