"""Hears of each connection that native code attempts, refuses it, and tells the controller.

A bare refusal would reach the build as an error, and its `except` could turn that into a pass. The warden never
lets a call through, so isolation does not rest on what it reads: if it dies, the kernel refuses by itself.
It is the host's parent, which may read the host's memory. Like `sandbox.py`, it runs without the rest of the tap.
"""

from __future__ import annotations

import errno
import fcntl
import marshal
import os
import select
import signal
import struct
import sys
from _socket import AF_INET, AF_INET6, AF_UNIX, inet_ntop

TYPE_CHECKING = False  # importing `typing` would slow the start of every host
if TYPE_CHECKING:
    from typing import NoReturn

BLOCKED, STOPPED = 44, 47  # as in wire.py

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_DNS_PORT = 53
_INTERNET_SIZES = (16, 28)
_TELEMETRY_PORTS = (4317, 4318, 8125, 8126, 9411, 14250, 14268)  # OTLP, StatsD, Datadog, Zipkin, Jaeger
_RESOLVER = "/run/systemd/resolve/"
# Where the C library looks for users, hosts and the system log; it carries on without them.
_MACHINE = ("/nscd/", "/run/systemd/", "/lib/sss/", "/winbindd/", "/avahi-daemon/", "/dev/log", "/datadog/")
_LOOK_UP = "a name lookup by native code"


def judge(address: bytes, protocol: bytes, connecting: bool) -> tuple[int, str] | None:
    """The event for an attempt on this socket address. None for what is not the service's doing."""
    family = int.from_bytes(address[:2], sys.byteorder)
    if len(address) < 2:
        return STOPPED, "a connection by native code"
    if family == AF_UNIX:
        path = address[2:].lstrip(b"\0").partition(b"\0")[0].decode(errors="replace")
        if path.startswith(_RESOLVER):
            return STOPPED, _LOOK_UP
        return None if any(part in path for part in _MACHINE) else (STOPPED, f"a connection by native code to {path}")
    if family not in (AF_INET, AF_INET6):  # such as netlink, to list the interfaces
        return None
    address = address.ljust(24, b"\0")
    host = inet_ntop(family, address[4:8] if family == AF_INET else address[8:24])
    port = int.from_bytes(address[2:4], "big")
    if port == _DNS_PORT:
        return STOPPED, _LOOK_UP
    if not protocol.startswith(b"UDP"):
        return BLOCKED if port in _TELEMETRY_PORTS else STOPPED, f"a connection by native code to {host}:{port}"
    # getaddrinfo ranks its answers by connecting a datagram socket to each.
    is_probe = connecting and (not port or host in ("0.0.0.0", "::", "127.0.0.1", "::1"))
    return None if is_probe else (BLOCKED, f"datagrams from native code to {host}:{port}")


def watch(listener: int, connect: int, host: int, scratch: str) -> NoReturn:
    """Until the host ends. `connect` is the number of that system call."""
    listener = os.dup2(listener, 0)
    os.closerange(3, 1 << 16)  # with the controller's link, whose end must be the host's alone
    signal.signal(signal.SIGCHLD, lambda *_: _leave_with(host))
    _leave_with(host)
    while select.select([listener], [], []):
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
            ticket, caller, _, call, _, _, *arguments = _NOTICE.unpack(notice)
            at, size = arguments[1:3] if call == connect else arguments[4:6]
            event = judge(*_look(caller, arguments[0] & 0xFFFFFFFF, at, size & 0xFFFFFFFF), connecting=call == connect)
            if event and _report(event, scratch) and event[0] == STOPPED:
                os.kill(caller, signal.SIGKILL)
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(ticket, 0, -errno.EPERM, 0))
        except OSError:  # the caller has gone
            continue
    os._exit(1)


def _leave_with(host: int) -> None:
    done, status = os.waitpid(host, os.WNOHANG)
    if done:
        os._exit(int(status != 0))


def _look(caller: int, socket: int, at: int, size: int) -> tuple[bytes, bytes]:
    """The address and the socket's protocol, as far as they can be read."""
    # Where a hardened kernel hides the memory, only the size tells an internet address from a probe of nscd.
    address, protocol = b"" if size in _INTERNET_SIZES else bytes(2), b""
    try:
        with open(f"/proc/{caller}/mem", "rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), min(size, 128), at)
        protocol = os.getxattr(f"/proc/{caller}/fd/{socket}", "system.sockprotoname")
    except (OSError, OverflowError):
        pass
    return address, protocol


def _report(event: tuple[int, str], scratch: str) -> bool:
    """False before the tap has started: a script that comes before Python is refused, and no more."""
    try:
        events = os.open(os.path.join(scratch, "events"), os.O_WRONLY | os.O_APPEND)
    except OSError:
        return False
    try:
        os.write(events, marshal.dumps(event, 2))
    finally:
        os.close(events)
    return True
