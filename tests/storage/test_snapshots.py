"""Reading a snapshot from the journal piece by piece."""

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from kreplay.model.wire import from_tap
from kreplay.storage.journal import snapshots
from kreplay.storage.journal.base import Entry
from kreplay.storage.store.container import Damaged
from kreplay.tap.core import records, wire


def entry_of(data):
    return Entry(1, "snapshot", 0, len(data), 0, zstandard.compress(data))


@given(st.text() | st.just("ab\ud83dé"), st.integers(0, 1000))
def test_it_comes_back_whole_and_is_refused_when_cut_short(state, cut):
    record = records.snapshot(3, state, [records.omission("state", "a lock", "it cannot be saved")])
    data = wire.encode(record)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(snapshots, "_PIECE_BYTES", 3)
        assert snapshots.read_snapshot(entry_of(data)) == from_tap(record)
        with pytest.raises((Damaged, wire.WireError)):
            snapshots.read_snapshot(entry_of(data[: cut % len(data)]))
