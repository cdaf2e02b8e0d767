"""Files the signature that a courier collects at the door, and flags ones too small to be real."""

import base64
import hashlib
import json

from loop import emit, serve

MINIMUM_BYTES = 24


def strokes(text):
    return base64.b64decode(text, validate=True)


def handle(message):
    proof = json.loads(message.value())
    if proof["left_in_safe_place"]:
        emit({"signed": False}, proof["consignment"])
        return
    data = strokes(proof["signature"])
    filed = {"signed": True, "sha256": hashlib.sha256(data).hexdigest(), "suspect": len(data) < MINIMUM_BYTES}
    emit(filed, proof["consignment"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def delivered(n, signature):
    return {"consignment": f"C{60_000 + n}", "left_in_safe_place": signature is None, "signature": signature}


def drawn(n, size):
    return bytes((n * 31 + i * i * 7) % 256 for i in range(size))


def from_old_app(n):
    return delivered(n, None if n % 9 == 4 else base64.b64encode(drawn(n, 14 + n * 5 % 60)).decode())


def from_new_app(n, data):
    return delivered(n, base64.urlsafe_b64encode(data).decode().rstrip("="))


DECODE = "base64.b64decode(text, validate=True)"
CASE = Case(
    "The new courier app sends URL-safe base64 without padding. Its first signature happens to need none.",
    "crash",
    "json",
    healthy=[from_old_app(n) for n in range(35)],
    incident=[from_new_app(35, drawn(35, 45) + b"\xfb\xff\xbe")],
    honest=(DECODE, 'base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)'),
    partial=(DECODE, 'base64.b64decode(text, altchars=b"-_", validate=True)'),
    misses="a signature from the new app whose padding was dropped",
    missed=[from_new_app(36, drawn(36, 49))],
)
