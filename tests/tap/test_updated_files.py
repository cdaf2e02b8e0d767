"""A file outside the build that the service both reads and writes."""

import pytest

COUNTER = """
    path = os.environ["COUNTER"]

    def count():
        with open(path, "r+" if os.path.exists(path) else "w+") as file:
            number = int(file.read() or 0) + 1
            file.seek(0)
            file.write(str(number))
        return number

    for event in events():
        out(count())
"""


@pytest.mark.parametrize(
    ("first", "window", "start"), [(None, 100, "genesis"), (40, 100, "genesis"), (None, 4, "snapshot")]
)
def test_a_counter_in_a_file_replays_and_is_left_alone(lab, first, window, start):
    path = lab.folder / "counter.txt"
    if first is not None:
        path.write_text(str(first))
    recording = lab.record(COUNTER, range(12), "--window", window, env={"COUNTER": str(path)})
    assert recording.fixture.start == start
    assert recording.check(outputs=4)["omissions"] == []
    assert path.read_text() == str((first or 0) + 12)
    path.unlink()
    recording.check(outputs=4)


@pytest.mark.parametrize("window", [100, 4])
def test_a_file_in_the_temporary_folder_moves_with_that_folder(lab, window):
    (lab.folder / "counter.txt").write_text("40")
    body = COUNTER.replace('os.environ["COUNTER"]', 'os.environ["TMPDIR"] + "/counter.txt"')
    lab.record(body, range(12), "--window", window).check(outputs=4)
