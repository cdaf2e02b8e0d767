import pytest

from kreplay.tools.doctor.source_lines import locate

SOURCE = """\
from library import imported
def other():
    cache = 1
cache = {}
class Desk:
    shared = []
    def serve(self, given):
        global late
        late = cache = 2
        self.turns = 3
"""


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("imported", 1),
        ("cache['eu']", 4),
        ("Desk.shared", 6),
        ("serve().given", 7),
        ("serve().cache", 9),
        ("late", 8),
        ("serve().self.turns", 10),
        ("unknown", None),
    ],
)
def test_state_is_placed_where_it_is_bound(tmp_path, path, line):
    (tmp_path / "a.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    assert locate(f"a.py: {path}", tmp_path, ["a.py"]) == ("a.py", line, path)


def test_what_has_no_source_keeps_its_name(tmp_path):
    assert locate("all of the state", tmp_path, []) == (None, None, "all of the state")
    assert locate("gone.py: cache", tmp_path, []) == ("gone.py", None, "cache")
