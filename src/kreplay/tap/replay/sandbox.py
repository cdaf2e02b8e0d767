"""The kernel's layers of isolation: seccomp stops the network; Landlock stops writes, and hides credentials.

Run as a script, `sandbox.py SCRATCH COMMAND…` enters them and starts the command. They are therefore in force
before the build's first instruction, also for native code and for a command that never loads the tap.
It imports nothing from the tap but `seccomp_listener.py`, which is in the same folder.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterator

LAYERS = "KREPLAY_HOST_LAYERS"  # the variable that tells the host which layers are in force

_PR_SET_NO_NEW_PRIVS, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 38, 22, 2
_CAPABILITIES_VERSION = 0x20080522
_KEPT_CAPABILITIES = 0b11000110  # DAC_OVERRIDE, DAC_READ_SEARCH, SETGID and SETUID
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _REFUSE, _ASK_THE_LISTENER = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x7FC00000
_AF_PACKET, _X32_CALLS = 17, 0x40000000
# machine: audit architecture, seccomp, socket, connect, sendto, and the calls that are refused in silence
# (accept, accept4, sendmsg, sendmmsg, ptrace, process_vm_readv, process_vm_writev, io_uring_setup, pidfd_getfd)
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 317, 41, 42, 44, (43, 288, 46, 307, 101, 310, 311, 425, 438)),
    "aarch64": (0xC00000B7, 277, 198, 203, 206, (202, 242, 211, 269, 117, 270, 271, 425, 438)),
}
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE, _CHANGE_FOLDERS, _REFER, _TRUNCATE = 0x2, 0x4, 0x1FF0, 0x2000, 0x4000
_SCOPE_SOCKETS_AND_SIGNALS = 0x3
_CREDENTIALS = ["/run/secrets", "/var/run/secrets", "~/.aws", "~/.azure", "~/.config/gcloud", "~/.docker", "~/.gnupg"]
_CREDENTIALS += ["~/.git-credentials", "~/.kube", "~/.netrc", "~/.pgpass", "~/.ssh"]


def enter(scratch: str) -> tuple[list[str], int | None]:
    """Restrict this process and all that it starts. Returns the layers in force, and the listener's descriptor."""
    if sys.platform != "linux":
        return [], None
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        return [], None
    _drop_capabilities(libc)
    layers = ["landlock"] if _confine_files(libc, scratch) else []
    if os.uname().machine not in _SYSTEM_CALLS:
        return layers, None
    code, header = _filter(_ASK_THE_LISTENER)
    listener = libc.syscall(_SYSTEM_CALLS[os.uname().machine][1], _SET_MODE_FILTER, _NEW_LISTENER, header)
    if listener >= 0:
        return [*layers, "seccomp", "warden"], listener  # "warden" is the listener's name in reports
    code, header = _filter(_REFUSE)  # before Linux 5.0, or where a container's runtime is listening already
    refused = libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), header)
    del code
    return layers if refused else [*layers, "seccomp"], None


def _drop_capabilities(libc: ctypes.CDLL) -> None:
    """Leave root little but its access to files. It could otherwise read the controller's environment in /proc."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    if libc.capget(header, sets) == 0:
        libc.capset(header, (ctypes.c_uint32 * 6)(sets[0] & _KEPT_CAPABILITIES, sets[1] & _KEPT_CAPABILITIES))


def _filter(on_reaching_out: int) -> tuple[object, bytes]:
    """The seccomp program, which the caller must keep alive, and the header that points to it.

    `on_reaching_out` is the action for a `connect`, and for a `sendto` with an address.
    """
    architecture, _, socket, connect, sendto, refused = _SYSTEM_CALLS[os.uname().machine]
    refuse, allow, stop = ((_RETURN, 0, 0, action) for action in (_REFUSE, _ALLOW, on_reaching_out))
    # An instruction is (operation, skip if true, skip if false, operand). _LOAD reads `struct seccomp_data`: the
    # call's number at 0, the architecture at 4, and the arguments from 16 on.
    program = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, architecture), refuse]
    program += [(_LOAD, 0, 0, 0), (_JUMP_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse, (_JUMP_IF_EQUAL, 0, 1, connect), stop]
    for number in refused:
        program += [(_JUMP_IF_EQUAL, 0, 1, number), refuse]
    program += [(_JUMP_IF_EQUAL, 0, 4, socket), (_LOAD, 0, 0, 16), (_JUMP_IF_EQUAL, 0, 1, _AF_PACKET), refuse, allow]
    # sendto with no address is send, which an event loop needs for its socket pair
    program += [(_JUMP_IF_EQUAL, 0, 3, sendto), (_LOAD, 0, 0, 56), (_JUMP_IF_EQUAL, 1, 0, 0), stop, allow]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    return code, struct.pack("HP", len(program), ctypes.addressof(code))


def _confine_files(libc: ctypes.CDLL, scratch: str) -> bool:
    """Allow writes only under `scratch`, and reads of all but credentials. Returns False without Landlock."""
    version = libc.syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 1:
        return False
    on_files = _READ_FILE | _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    handled = on_files | _CHANGE_FOLDERS | (_REFER if version >= 2 else 0)
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = libc.syscall(_LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    if ruleset < 0:
        return False
    hidden = {os.path.realpath(path) for path in map(os.path.expanduser, _CREDENTIALS) if os.path.exists(path)}
    rules = [(scratch, handled), ("/dev/null", on_files), (".", _READ_FILE)]
    if any(path.startswith(os.path.join(os.getcwd(), "")) for path in hidden):  # the build is the home folder
        rules.pop()
    for path, access in (*rules, *((path, _READ_FILE) for path in _all_but(hidden, "/"))):
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            continue
        libc.syscall(_LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", access, place), 0)
        os.close(place)
    restricted = libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return bool(restricted)


def _all_but(hidden: set[str], path: str) -> Iterator[str]:
    """Paths that cover everything but the hidden ones. Landlock can only allow, so it needs these siblings listed."""
    if path in hidden or os.path.islink(path):
        return
    if any(it.startswith(os.path.join(path, "")) for it in hidden) and os.access(path, os.R_OK):
        for name in os.listdir(path):
            yield from _all_but(hidden, os.path.join(path, name))
    else:
        yield path


def main(scratch: str, *command: str) -> None:
    sys.path.append(os.path.dirname(__file__))
    seccomp_listener = __import__("seccomp_listener")
    layers, listener = enter(scratch)
    os.environ[LAYERS] = " ".join(layers)
    if listener is not None and (child := os.fork()):
        seccomp_listener.watch(listener, _SYSTEM_CALLS[os.uname().machine][3], child, scratch)
    try:
        os.execvp(command[0], command)  # the listener is closed on exec
    except OSError as error:
        sys.exit(f"cannot start {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
