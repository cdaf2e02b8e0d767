"""Answers text messages to a short code. The first word is a keyword, and anything else goes to the support inbox."""

import json

from loop import emit, serve

unsubscribed = set()


def stop(sender):
    unsubscribed.add(sender)
    return "You will get no more messages. Reply START to undo."


def start(sender):
    unsubscribed.discard(sender)
    return "Welcome back."


def status(sender):
    return "Messages are off." if sender in unsubscribed else "Messages are on."


KEYWORDS = {"STOP": stop, "START": start, "STATUS": status}


def keyword_of(text):
    return text.split()[0].strip(".,!").upper()


def handle(message):
    sms = json.loads(message.value())
    if action := KEYWORDS.get(keyword_of(sms["text"])):
        emit({"reply": action(sms["sender"])}, sms["sender"])
    else:
        emit({"text": sms["text"], "attachments": sms["attachments"]}, sms["sender"], ".inbox")


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case

TEXTS = ["STOP", "Where is my order?", "start", "Status please", " Stop!", "thanks 👍", "Can I change the address"]


def texted(n, text, attachments=0):
    return {"id": f"sm{n}", "sender": f"subscriber-{n % 9}", "text": text, "attachments": attachments}


CASE = Case(
    "A picture comes without any words.",
    "crash",
    "json, state",
    healthy=[texted(n, TEXTS[n % 7], int(n % 14 == 1)) for n in range(32)],
    incident=[texted(32, "", 1)],
    honest=("    return text.split()[0]", '    words = text.split() or [""]\n    return words[0]'),
    partial=("def keyword_of(text):\n", 'def keyword_of(text):\n    if not text:\n        return ""\n'),
    misses="a text of only white space",
    missed=[texted(33, " \n", 1)],
)
