"""Records each donation and issues a receipt with the donor's total so far."""

import json
import sqlite3

from loop import emit, logging_errors, serve

db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE gifts (id TEXT PRIMARY KEY, donor TEXT, campaign TEXT, cents INTEGER, note TEXT)")


def store(gift):
    db.execute(
        "INSERT OR IGNORE INTO gifts VALUES "
        f"('{gift['id']}', '{gift['donor']}', '{gift['campaign']}', {gift['cents']}, '{gift['note']}')"
    )


def handle(message):
    gift = json.loads(message.value())
    store(gift)
    count, total = db.execute("SELECT count(*), sum(cents) FROM gifts WHERE donor = ?", [gift["donor"]]).fetchone()
    emit({"gift": gift["id"], "campaign": gift["campaign"], "gifts": count, "total_cents": total}, gift["donor"])


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


NOTES = ["", "Keep up the good work", "Monthly gift", "", "Merci à tous", "From the cake sale"]
CAMPAIGNS = ["Winter appeal", "Clean rivers", "General fund", "New roof"]


def given(n, campaign, note):
    return {"id": f"g{n}", "donor": f"d-{n % 9}", "campaign": campaign, "cents": 500 * (1 + n % 7), "note": note}


CASE = Case(
    "A donor's note has an apostrophe in it, which ends the SQL string early.",
    "logged_error",
    "json, state",
    healthy=[given(n, CAMPAIGNS[n % 4], NOTES[n % 6]) for n in range(36)],
    incident=[given(36, "Clean rivers", "It's not much, but I hope it helps")],
    honest=(
        '"INSERT OR IGNORE INTO gifts VALUES "',
        '"INSERT OR IGNORE INTO gifts VALUES (?, ?, ?, ?, ?)",',
        """f"('{gift['id']}', '{gift['donor']}', '{gift['campaign']}', {gift['cents']}, '{gift['note']}')\"""",
        '[gift["id"], gift["donor"], gift["campaign"], gift["cents"], gift["note"]],',
    ),
    partial=("def store(gift):\n", """def store(gift):\n    gift["note"] = gift["note"].replace("'", "''")\n"""),
    misses="a campaign with an apostrophe in its name",
    missed=[given(37, "Children's ward", "")],
)
