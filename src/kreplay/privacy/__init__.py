"""Redaction: replaces chosen values with keyed pseudonyms, in such a way that the fixture still replays.

A service copies what it reads into its outputs, requests, state and errors, under other names and inside other text.
So `traversal` goes over a fixture twice, with one of the two `visitors` each time. The first collects the values that
the `rules` cover. The second replaces those values wherever they occur. `pseudonyms` works word by word, so if the
service joins, splits or changes the case of pseudonyms, it gets the pseudonym of what it made from the real values.

This package may import `kreplay.formats`, `kreplay.storage`, `kreplay.infra`, `kreplay.model` and `kreplay.tap.core`.
"""

from kreplay.privacy.redaction import redact
from kreplay.privacy.rules import RedactionRules, read_rules

__all__ = ["RedactionRules", "read_rules", "redact"]
