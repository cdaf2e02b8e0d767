"""Refuses each connection that native code attempts, and tells the controller where it was going.

seccomp alone would give the build an error, and the build's `except` could turn that into a pass. The listener never
lets a call through, so isolation does not depend on it: if it dies, the kernel refuses by itself. It runs as the
host's parent, because a parent may read the host's memory. Like `sandbox.py`, it runs without the rest of the tap.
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
_SYSTEM_SOCKETS = ("/nscd/", "/run/systemd/", "/lib/sss/", "/winbindd/", "/avahi-daemon/", "/dev/log", "/datadog/")
_LOOK_UP = "a name lookup by native code"


def judge(address: bytes, protocol: bytes, connecting: bool) -> tuple[int, str] | None:
    """The event for an attempt to reach this socket address. None if the C library made it for its own ends."""
    family = int.from_bytes(address[:2], sys.byteorder)
    if len(address) < 2:
        return STOPPED, "a connection by native code"
    if family == AF_UNIX:
        path = address[2:].lstrip(b"\0").partition(b"\0")[0].decode(errors="replace")
        if path.startswith(_RESOLVER):
            return STOPPED, _LOOK_UP
        return (
            None
            if any(part in path for part in _SYSTEM_SOCKETS)
            else (STOPPED, f"a connection by native code to {path}")
        )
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
    """Answer the kernel's notices until the host ends. `connect` is the number of that system call."""
    listener = os.dup2(listener, 0)
    os.closerange(3, 1 << 16)  # also the link to the controller, which must close when the host ends
    signal.signal(signal.SIGCHLD, lambda *_: _exit_if_ended(host))
    _exit_if_ended(host)
    while select.select([listener], [], []):
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
            notice_id, caller, _, call, _, _, *arguments = _NOTICE.unpack(notice)
            at, size = arguments[1:3] if call == connect else arguments[4:6]
            event = judge(
                *_read_address(caller, arguments[0] & 0xFFFFFFFF, at, size & 0xFFFFFFFF), connecting=call == connect
            )
            if event and _report(event, scratch) and event[0] == STOPPED:
                os.kill(caller, signal.SIGKILL)
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(notice_id, 0, -errno.EPERM, 0))
        except OSError:  # the caller has gone
            continue
    os._exit(1)


def _exit_if_ended(host: int) -> None:
    done, status = os.waitpid(host, os.WNOHANG)
    if done:
        os._exit(int(status != 0))


def _read_address(caller: int, socket: int, at: int, size: int) -> tuple[bytes, bytes]:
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
    """Add the event to the host's. Returns False before the tap has started: a start-up script is only refused."""
    try:
        events = os.open(os.path.join(scratch, "events"), os.O_WRONLY | os.O_APPEND)
    except OSError:
        return False
    try:
        with open(os.path.join(scratch, "events.buffer"), "rb+", buffering=0) as buffer:
            buffer.write(b"\1")  # the host's later events then follow this one; see event_log.py
        os.write(events, marshal.dumps(event, 2))
    finally:
        os.close(events)
    return True
