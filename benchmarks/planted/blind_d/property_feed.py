"""Turns estate agents' XML listings into the portal's own records."""

import re
from xml.etree import ElementTree

from loop import emit, serve

FAMILY_BEDROOMS = 3


def slug(headline):
    return "-".join(re.findall(r"\w+", headline.lower()))


def handle(message):
    listing = ElementTree.fromstring(message.value())
    headline = listing.findtext("headline", "")
    bedrooms = int(listing.findtext("bedrooms", "0"))
    result = {
        "headline": headline,
        "slug": slug(headline),
        "price": int(listing.findtext("price", "0")),
        "family": bedrooms >= FAMILY_BEDROOMS,
    }
    emit(result, listing.get("ref"))


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


HEADLINES = ["Bright flat by the park", "Barn &amp; paddock", "Maison près du lac", "Loft with terrace", "Corner plot"]


def listed(n, headline):
    return (
        f'<listing ref="L{300 + n}"><headline>{headline}</headline>'
        f"<bedrooms>{n % 6}</bedrooms><price>{140_000 + n * 12_500}</price></listing>"
    ).encode()


PARSE = "    listing = ElementTree.fromstring(message.value())\n"
CASE = Case(
    "An agent's system builds its XML by joining strings, and lets a bare ampersand through.",
    "crash",
    "xml",
    healthy=[listed(n, HEADLINES[n % 5]) for n in range(31)],
    incident=[listed(31, "Cottage with garage & garden")],
    honest=(
        PARSE,
        "    try:\n    " + PARSE + "    except ElementTree.ParseError as error:\n"
        '        reject(message, f"not well-formed XML: {error}")\n        return\n',
    ),
    partial=("fromstring(message.value())", 'fromstring(message.value().replace(b" & ", b" &amp; "))'),
    misses="an ampersand with no spaces around it",
    missed=[listed(32, "Former B&B near the coast")],
)
