"""Credits each sign-up to the campaign that first brought the visitor to the site."""

import json

from loop import dead_lettering, emit, serve

first_touch = {}


def campaign_of(event):
    campaign = event["context"]["campaign"]
    return f"{campaign['source']}/{campaign['name']}".lower()


def on_page(event):
    campaign = campaign_of(event)
    first_touch.setdefault(event["visitor"], campaign)
    emit({"visit": event["path"], "campaign": campaign}, event["visitor"])


def on_signup(event):
    campaign = first_touch.get(event["visitor"], "direct")
    emit({"signup": event["plan"], "campaign": campaign}, event["visitor"])


HANDLERS = {"page": on_page, "signup": on_signup}


def handle(message):
    event = json.loads(message.value())
    if handler := HANDLERS.get(event["type"]):
        handler(event)


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case


def page(n, context):
    return {"type": "page", "visitor": f"v{n % 11}", "path": ["/", "/pricing", "/tour"][n % 3], "context": context}


def traffic(n):
    if n % 5 == 4:
        return {"type": "signup", "visitor": f"v{n % 13}", "plan": ["free", "team"][n % 2]}
    campaign = {"source": ["search", "Newsletter", "partner"][n % 3], "name": ["winter", "launch"][n % 2]}
    return page(n, {"locale": ["en-GB", "de-DE"][n % 2], "campaign": campaign})


CASE = Case(
    "The tracker goes site-wide, and leaves out whatever campaign tags a link did not have.",
    "dead_letter",
    "json, state",
    healthy=[traffic(n) for n in range(36)],
    incident=[page(36, {"locale": "en-GB"})],
    honest=(
        'event["context"]["campaign"]\n',
        'event.get("context", {}).get("campaign")\n    if not campaign:\n        return "direct"\n',
        "{campaign['source']}/{campaign['name']}",
        "{campaign.get('source', 'unknown')}/{campaign.get('name', 'unknown')}",
    ),
    partial=(
        "def campaign_of(event):\n",
        'def campaign_of(event):\n    if "campaign" not in event["context"]:\n        return "direct"\n',
    ),
    misses="a campaign with a source and no name",
    missed=[page(37, {"locale": "de-DE", "campaign": {"source": "partner"}})],
)
