"""docs/limits.md says what the two limits modules do."""

import re
import runpy

import pytest
from support.servers import ROOT

from kreplay.model import limits
from kreplay.tap.core import limits as tap_limits

PAGE = (ROOT / "docs" / "limits.md").read_text()
GENERATOR = runpy.run_path(str(ROOT / "scripts" / "limits_page.py"))


def test_the_page_is_current():
    assert GENERATOR["page"]() == PAGE, "run `make generate`"


def test_the_page_has_each_limit_with_its_value():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,.]+) ?(\w*) \|", PAGE, re.MULTILINE)
    units = {"": 1, "s": 1, "bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
    documented = {name: float(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    constants = vars(tap_limits) | vars(limits)
    assert documented == {name: it for name, it in constants.items() if name.isupper() and name not in ("KIB", "MIB")}


def test_a_limit_with_no_description_is_refused():
    with pytest.raises(SystemExit, match="SECOND needs a comment"):
        list(GENERATOR["described"]("# Rows. Past it: refused.\nFIRST = 1\nSECOND = 2\n"))
