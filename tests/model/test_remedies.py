from kreplay.model.records import Omission
from kreplay.model.remedies import state_lines


def test_only_data_gets_a_line_that_would_save_it():
    types = {
        "ids": "builtins.generator",
        "done": "concurrent.futures._base.Future",
        "rows": "psycopg2.extensions.cursor",
    }
    omissions = [
        Omission("state", f"app.py: {name}", f"its type, {it}, cannot be stored") for name, it in types.items()
    ]
    assert [line.split('"')[1] for line in state_lines(omissions)] == ["ids"]
