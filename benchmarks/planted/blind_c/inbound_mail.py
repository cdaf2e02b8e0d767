"""Files the documents that arrive by mail under their mailbox, and skips those it has filed before."""

import base64
import hashlib
import json

from loop import dead_lettering, emit, serve

KINDS = {b"%PDF": "pdf", b"PK\x03\x04": "archive", b"GIF8": "image"}
filed = set()


def content(attachment):
    return base64.urlsafe_b64decode(attachment["data"])


def file_document(mailbox, attachment):
    data = content(attachment)
    digest = hashlib.sha256(data).hexdigest()[:16]
    if (mailbox, digest) in filed:
        return False
    filed.add((mailbox, digest))
    kind = KINDS.get(data[:4], "other")
    emit({"name": attachment["name"], "kind": kind, "bytes": len(data), "digest": digest}, mailbox, ".documents")
    return True


def handle(message):
    mail = json.loads(message.value())
    new = sum(file_document(mail["mailbox"], attachment) for attachment in mail["attachments"])
    emit({"mail": mail["id"], "filed": new}, mail["mailbox"])


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case


def mailed(n, sizes, padded=True):
    attachments = []
    for i, size in enumerate(sizes):
        start, suffix = [(b"%PDF", "pdf"), (b"PK\x03\x04", "zip"), (b"GIF8", "gif")][(n + i) % 3]
        data = base64.urlsafe_b64encode(start + bytes((n + 37 * k) % 256 for k in range(size - 4))).decode()
        attachments.append({"name": f"scan-{n}-{i}.{suffix}", "data": data if padded else data.rstrip("=")})
    return {"id": f"m{n}", "mailbox": "invoices" if n % 3 else "claims", "attachments": attachments}


CASE = Case(
    "A second mail provider sends base64 without its padding.",
    "dead_letter",
    "json, state",
    healthy=[mailed(n, [40 + n, 71 + 2 * n][: [1, 1, 2, 0][n % 4]]) for n in range(28)],
    incident=[mailed(28, [62], padded=False)],
    honest=('attachment["data"])', 'attachment["data"] + "=" * (-len(attachment["data"]) % 4))'),
    partial=('attachment["data"])', 'attachment["data"] + "=")'),
    misses="a document that needs two padding characters",
    missed=[mailed(29, [64], padded=False)],
)
