"""What an address to listen on means, for metrics and for Studio."""

import socket

EVERY_ADDRESS = "::"


def host_to_bind(host: str) -> str:
    """`[::]` stands for every address, IPv4 and IPv6. It also works on a kernel that has IPv6 switched off."""
    host = host.strip("[]") or "127.0.0.1"
    return "0.0.0.0" if host == EVERY_ADDRESS and not socket.has_dualstack_ipv6() else host
