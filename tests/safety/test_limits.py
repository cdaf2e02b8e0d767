"""docs/limits.md says what the two limits modules do."""

import re

from support.servers import ROOT

from kreplay.model import limits
from kreplay.tap.core import limits as tap_limits


def test_the_table_has_each_limit_with_its_value():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,.]+) ?(\w*) \|", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    units = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB}
    documented = {name: float(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    assert documented == {
        name: it
        for name, it in (vars(tap_limits) | vars(limits)).items()
        if name.isupper() and name not in ("KIB", "MIB")
    }
