"""A change to try on archived traffic: the full fix, and a fee for each withdrawal."""

from collections import Counter
from typing import Any

SIGNS = {"deposit": {"wallet": 1}, "withdrawal": {"wallet": -1}, "transfer": {"wallet": -1, "to": 1}}
FEE_CENTS = 25


class Refused(Exception):
    pass


class Wallets:
    def __init__(self) -> None:
        self.cents: Counter[str] = Counter()

    def apply(self, event: dict[str, Any]) -> dict[str, int]:
        if type(event.get("amount")) is not int:
            raise Refused("the amount must be a whole number of cents")
        signs = SIGNS[event["type"]]
        for role, sign in signs.items():
            self.cents[event[role]] += sign * event["amount"]
        if event["type"] == "withdrawal":
            self.cents[event["wallet"]] -= FEE_CENTS
        return {event[role]: self.cents[event[role]] for role in signs}
