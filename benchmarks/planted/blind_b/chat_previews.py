"""Makes push notifications for chat posts, cut to the byte limits of the push gateway."""

import json

from loop import emit, logging_errors, serve

TITLE_BYTES = 32
BODY_BYTES = 64
muted = set()


def title_of(post):
    return post["channel"].encode()[:TITLE_BYTES].decode()


def body_of(post):
    encoded = " ".join(post["text"].split()).encode()
    if len(encoded) <= BODY_BYTES:
        return encoded.decode()
    return encoded[: BODY_BYTES - 3].decode() + "..."


def on_post(post):
    for member in post["members"]:
        if (member, post["channel"]) not in muted:
            emit({"title": title_of(post), "body": body_of(post)}, member)


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "mute":
        muted.add((event["member"], event["channel"]))
    elif event["type"] == "post":
        on_post(event)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case

CHANNELS = ["general", "Release planning for the spring catalogue", "Büro München", "on-call"]
TEXTS = [
    "Lunch at noon?",
    "The build is green again 🎉",
    "I have moved the review to Thursday, because half of the team is travelling this week.",
    "Schönes Wochenende!",
    "Agenda:\n1. budget\n2. hiring",
]


def post(n, channel, text):
    return {"type": "post", "channel": channel, "text": text, "members": [f"u{n % 5}", f"u{5 + n % 3}"]}


def traffic(n):
    if n % 11 == 6:
        return {"type": "mute", "member": f"u{n % 5}", "channel": CHANNELS[n % 4]}
    return post(n, CHANNELS[n % 4], TEXTS[n % 5])


BODY = ("- 3].decode()", '- 3].decode(errors="ignore")')
CASE = Case(
    "A cut at a byte limit falls inside a character.",
    "logged_error",
    "json, state",
    healthy=[traffic(n) for n in range(30)],
    incident=[post(30, "general", "明日の会議は午後三時からに変更になりました。資料は共有フォルダにあります。")],
    honest=(*BODY, "TITLE_BYTES].decode()", 'TITLE_BYTES].decode(errors="ignore")'),
    partial=BODY,
    misses="a channel name that is cut inside a character",
    missed=[post(31, "東京オフィスの総務からのお知らせ", "OK")],
)
