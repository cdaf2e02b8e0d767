"""Snapshots hold numpy arrays, pandas frames and library objects that are plain data, and never anything but data."""

import base64
import json
from dataclasses import replace

import pytest
from msgspec import structs
from support.interpreters import python_with

from kreplay.privacy import RedactionRules, redact


@pytest.fixture(scope="module")
def python():
    return python_with("confluent-kafka", "numpy", "pandas", "scikit-learn")


def record(lab, python, body, count=40, **more):
    recording = lab.record(body, range(count), "--window", 4, python=python, **more)
    assert recording.fixture.start == "snapshot"
    return recording


def test_the_shared_generator_needs_no_seed_to_replay_from_the_start(lab, python):
    recording = lab.record("import numpy as np\nfor n in events():\n    out(np.random.rand())", python=python)
    assert recording.fixture.start == "genesis"
    recording.check(outputs=3)


ARRAYS = """
import numpy as np
from numpy.random import default_rng
small, large = np.zeros((2, 3), order="F"), np.arange(500_000, dtype=np.float32)
growing, names = np.empty(0, dtype="M8[s]"), np.array([None, None])
table = np.zeros(2, dtype=[("who", "U8"), ("at", "f4", (2,))])
rows, total, draw = {}, np.int16(0), default_rng(1).integers
np.random.seed(2)
generator = draw.__self__
for n in events():
    if n == 1:
        late = np.zeros((300, 300))
        rows["late"], rows["small"] = late[7, ::2], small[:, 1]
    for row in rows.values():
        row += n
    large[n * 3] += 1
    growing, total = np.append(growing, np.datetime64(n, "s")), total + np.int16(n)
    names[n % 2], table[n % 2] = [n, {"n": n}], (f"no. {n}", (n, n / 3))
    out(small.tolist(), float(large.sum(dtype="f8")), str(growing.max()), len(growing), repr(total), names.tolist())
    out(n and late.sum(), str(table), int(draw(1000)), np.random.rand())
    time.sleep(0.03)
"""


def test_arrays_their_views_and_generators_are_restored(lab, python):
    recording = record(lab, python, ARRAYS)
    assert recording.check(outputs=8)["omissions"] == []
    assert len(recording.fixture.snapshot.state_json) < 250_000  # two blocks, of 2.7 MB of arrays
    resized = recording.replay(recording.edited("500_000", "400_000")).as_json()
    assert [it["subject"] for it in resized["omissions"]] == ["service.py: large"]
    refilled = recording.replay(recording.edited("np.arange(500_000", "np.ones(500_000")).as_json()
    assert "had not changed is different" in refilled["omissions"][0]["reason"]


FRAMES = """
import numpy as np, pandas as pd
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
seen = alias = pd.DataFrame({"n": [0]}, index=pd.date_range("2026-01-01", periods=1, tz="Europe/Oslo", name="at"))
model, scalers, last = SGDRegressor(random_state=0), {}, pd.NaT
for n in events():
    alias.loc[seen.index[-1] + pd.Timedelta(days=1), "n"] = n
    seen["text"] = seen["n"].astype(str) + "!"
    seen["kind"] = (seen["n"] % 2).astype("category")
    seen["maybe"] = seen["n"].where(seen["n"] > 2).astype("Int64")
    if n % 20 == 1:
        sums, last = seen.groupby(["kind", "text"], observed=True)["n"].sum(), seen.index[-1]
    scaler = scalers.setdefault(n % 2, StandardScaler()).partial_fit([[n]])
    model.partial_fit(scaler.transform([[n]]), [n])
    out(seen.to_csv(), str(seen.dtypes), n and repr(sums), repr(last), model.predict([[1]])[0], seen is alias)
    time.sleep(0.03)
"""


def test_frames_series_and_estimators_are_restored(lab, python):
    assert record(lab, python, FRAMES).check(outputs=4)["omissions"] == []


LIBRARY = """
import itertools, tally
os.environ.get("KREPLAY_STATE_CLASS")
first, later, turns = tally.Tally(), {}, itertools.cycle("ab")
for n in events():
    first.add(n), later.setdefault("made late", tally.Tally()).add(n), next(turns)
    out(first.total, later["made late"].total)
    time.sleep(0.02)
"""
TALLY = "class Tally:\n    total = 0\n    def add(self, n): self.total += n\n"


def test_replay_creates_a_librarys_objects_only_for_classes_that_the_user_names(lab, python):
    packages = lab.folder / "site-packages"
    packages.mkdir()
    (packages / "tally.py").write_text(TALLY)
    body = f"sys.path.append({str(packages)!r})" + LIBRARY
    # The variable is in the recording, where it must count for nothing.
    recording = record(lab, python, body, env={"KREPLAY_STATE_CLASS": "tally"})
    refused = recording.replay().as_json()
    assert refused["outputs"]["identical"] == 0
    assert any("--env KREPLAY_STATE_CLASS=tally:Tally" in it["reason"] for it in refused["omissions"])
    assert [line.partition(",")[0] for line in refused["remedies"]] == ['kreplay.state("turns"']
    allowed = recording.replay(replace(recording.build, environment={"KREPLAY_STATE_CLASS": "tally"})).as_json()
    assert allowed["outputs"]["identical"] == allowed["outputs"]["compared"] >= 4


def test_raw_bytes_never_become_an_array_of_objects(lab, python):
    body = "import numpy\nfor n in events():\n    kept = numpy.ones(n, 'c8')\n    time.sleep(0.02)"
    recording = record(lab, python, body)
    snapshot = recording.fixture.snapshot
    forged = structs.replace(snapshot, state_json=snapshot.state_json.replace("<c8", "|O"))
    assert json.loads(forged.state_json) != json.loads(snapshot.state_json)
    recording.fixture = replace(recording.fixture, snapshot=forged)
    assert "does not hold numbers" in recording.replay().as_json()["omissions"][0]["reason"]


def test_redaction_covers_columns_and_arrays(lab, python):
    body = """
        import numpy as np, pandas as pd
        people, salaries, visits = pd.DataFrame({"email": [], "n": []}), np.zeros(5000, "i8"), np.zeros(5000)
        for n in events():
            people.loc[n] = f"user{n}@example.org", n
            salaries[n], visits[n] = 0x4141414141414141, n
            out(len(people), int(people["n"].sum()), visits.sum())
            time.sleep(0.02)
    """
    recording = record(lab, python, body)
    secrets = "user1@example.org", base64.b64encode(b"A" * 12).decode()
    assert all(secret in recording.fixture.snapshot.state_json for secret in secrets)
    recording.fixture = redact(recording.fixture, RedactionRules(fields=("email", "salaries")), b"a key for the tests")
    assert not any(secret in recording.fixture.snapshot.state_json for secret in secrets)
    recording.check(outputs=4)
