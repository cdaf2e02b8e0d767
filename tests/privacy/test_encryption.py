import base64
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.made import made, step
from support.samples import GOLDEN

from kreplay.model.errors import NotReplayable, UsageError
from kreplay.storage import encryption
from kreplay.storage.encryption import KEYS, KEYS_FILE, Keyring, MissingKey
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.encrypted import decrypted, encrypted
from kreplay.storage.store import fixtures, incidents

OLD, NEW = (f"{name}={base64.b64encode(byte * 32).decode()}" for name, byte in (("old", b"\xfb"), ("new", b"n")))
ENCRYPTED = GOLDEN / "encrypted.kreplay"


@pytest.fixture
def use(monkeypatch):
    return lambda *keys: monkeypatch.setenv(KEYS, ",".join(keys))


def add(store, source, number):
    occurrence = incidents.Occurrence("a" * 16, "tiny", f"run-{number}", 1.0)
    return incidents.add(store, source, occurrence, lambda _: made([step(number)]))[1]


def test_the_golden_file_opens(use):
    use(NEW, OLD)
    assert encryption.key_id(ENCRYPTED.read_bytes()) == "old"
    assert list(fixtures.read(ENCRYPTED).all_records()) == list(made([step(0), step(1)]).all_records())


def test_any_changed_or_missing_byte_is_refused(use):
    use(OLD)
    data = encryption.encrypt(b"a message")
    assert encryption.decrypt(data, "it") == b"a message" and data != encryption.encrypt(b"a message")
    for at in range(len(encryption.MAGIC), len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(NotReplayable):
                encryption.decrypt(damaged, "it")


@given(st.binary(max_size=100))
def test_noise_after_the_magic_is_a_clear_error(noise):
    with pytest.raises(NotReplayable):
        encryption.decrypt(encryption.MAGIC + b"\1" + noise, "it")


def test_an_entry_cannot_stand_in_for_another(use):
    use(OLD)
    entry = Entry(7, "steps", 0, 4, 1.0, b"data")
    (sealed,) = encrypted("run", [entry])

    def read(run, it):
        return decrypted(Window(RunInfo(run, "tiny", "", 0, 0), [it])).entries

    assert read("run", sealed) == [entry]
    for run, it in (("other", sealed), ("run", structs.replace(sealed, number=8))):
        with pytest.raises(NotReplayable, match="does not decrypt"):
            read(run, it)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_file_as_people_save_it(tmp_path, monkeypatch, encoding):
    url_safe = base64.urlsafe_b64encode(b"\xfb" * 32).decode().rstrip("=")
    (tmp_path / "keys").write_text(f'# keys\r\n New = "{"6e" * 32}" \r\n\r\nold={url_safe}  # until June', encoding)
    monkeypatch.setenv(KEYS_FILE, str(tmp_path / "keys"))
    assert encryption.keyring() == Keyring.parse(f"{NEW},{OLD}", "")
    (tmp_path / "keys").write_text("")
    assert encryption.check() == "new"  # never off, while the file is being replaced


@pytest.mark.parametrize("text", [OLD[4:], OLD[:-6], f"{OLD},old={NEW[4:]}", "# none", "a b" + OLD])
def test_bad_keys_are_refused_without_being_shown(text):
    with pytest.raises(UsageError) as raised:
        Keyring.parse(text, "the keys")
    assert OLD[6:16] not in raised.value.message + raised.value.hint


def test_nothing_is_stored_plain_for_want_of_the_file_or_the_library(lab, monkeypatch):
    monkeypatch.setenv(KEYS_FILE, str(lab.folder / "absent"))
    with pytest.raises(UsageError, match="no file"):
        lab.store.put("k", b"data")
    (lab.folder / "absent").write_text(OLD)
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)
    with pytest.raises(UsageError, match="needs the package cryptography"):
        lab.store.put("k", b"data")
    assert lab.store.keys("") == []


def test_rotation(lab, use):
    plain = add(lab.store, "one", 0)
    use(OLD)
    add(lab.store, "two", 1)
    where = "--store", lab.store.url
    for command in (["list"], ["inspect", ENCRYPTED], ["verify", ENCRYPTED]):
        status, answer = lab.ask(*command, *where, env={KEYS: NEW})
        assert (status, answer["error"]["code"]) == (11, "missing_key")
        assert "with the key old" in answer["error"]["message"]

    assert lab.ask("rekey", *where, env={KEYS: NEW.replace("new=", "old=")})[0] == 11  # and it wrote nothing
    assert lab.ask("rekey", "--store", f"{lab.store.url}/fixtures", env={KEYS: NEW})[0] == 10
    both = {KEYS: f"{NEW},{OLD}"}
    planned = {"dry_run": True, "key": "new", "changed": {"(none)": 2, "old": 2}, "unchanged": 0}
    assert lab.ask("rekey", *where, "--dry-run", env=both) == (0, planned)
    assert lab.ask("rekey", *where, env=both) == (0, planned | {"dry_run": False})
    assert {lab.store.key_id(key) for key in lab.store.keys("")} == {"new"}
    assert lab.ask("list", *where, env={KEYS: NEW})[1][0]["count"] == 2
    assert lab.kreplay("inspect", plain.id, *where, env={KEYS: NEW}).returncode == 0


def test_a_sidecar_that_lacks_a_key_loses_neither_its_fixture_nor_a_tally(lab, use):
    use(OLD)
    add(lab.store, "one", 0)
    use(NEW)
    assert add(lab.store, "one", 1) is not None
    with pytest.raises(MissingKey):
        lab.incidents()
    use(NEW, OLD)
    assert [(it["count"], len(it["fixtures"])) for it in lab.incidents()] == [(2, 2)]
