"""What a service reads as it starts is recorded, with its secrets masked."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.replay.builds import Build
from kreplay.storage.store import fixtures
from kreplay.tap.core.masking import MASK, Masker


def test_environment_and_outside_files_come_from_the_fixture(lab):
    rates = lab.folder / "rates.json"
    rates.write_text('{"eur": 2}')
    recording = lab.record(
        """
        import pathlib
        path = os.environ["RATES"]
        rates = json.loads(pathlib.Path(path).read_text()) if os.path.exists(path) else None
        try:
            open(path + ".local")
        except FileNotFoundError:
            pass
        os.environ["SET_HERE"] = open("inside.txt").read()
        for event in events():
            out(rates, os.getenv("LANG"), os.getenv("REGION"), os.environ["SET_HERE"], os.getenv("LATE"))
        """,
        env={"RATES": str(rates), "REGION": "north", "LATE": "yes", "UNREAD": "never-looked-at"},
        files={"inside.txt": "one"},
    )
    rates.rename(str(rates) + ".local")
    recording.check(outputs=3)
    assert "never-looked-at" not in repr(list(recording.fixture.all_records()))
    execution = recording.replay(recording.edited(files={"inside.txt": "two"}))
    assert execution.changes == ["inside.txt"]
    assert b'"two"' in execution.judgement.trace.effects[0].value


def test_no_secret_reaches_the_ring(lab):
    (lab.folder / "secrets").mkdir()
    (lab.folder / "secrets" / "signing").write_text("s3cret-file\n")
    (lab.folder / "app.yaml").write_text("db:\n  password: s3cret-yaml\n  host: db\n")
    build = lab.build(f"""
        Producer({{**SERVERS, "sasl.password": "s3cret-client", "sasl.username": "ledger"}})
        os.environ["API_TOKEN"], os.environ["DATABASE_URL"]
        open("{lab.folder}/secrets/signing").read(), open("{lab.folder}/app.yaml").read()
        for message in messages():
            producer.produce(OUT, b"1", headers=message.headers())
            if message.offset():
                producer.flush()
                raise ValueError(os.environ["API_TOKEN"])
    """)
    build = Build(build.name, build.folder, [*build.command, "--password", "s3cret-argument", "--token=s3cret-flag"])
    lab.feed([({"value": b"1", "headers": {"Authorization": "s3cret-header"}},)] * 2)
    env = {"API_TOKEN": "s3cret-variable", "DATABASE_URL": "postgres://app:s3cret-url@db/app"}
    lab.run(build, env=env).wait()
    [ring] = lab.spool.glob("*.ring")
    content = ring.read_bytes()
    assert b"postgres://app:" in content and b"s3cret" not in content
    assert ring.stat().st_mode & 0o007 == 0
    assert lab.read(lab.out)[0].headers() == [("Authorization", b"s3cret-header")]
    lab.sidecar()
    uri = lab.store.uri(f"fixtures/{lab.fixture().id}{fixtures.SUFFIX}")
    report = lab.ask("replay", uri, "--build", build.folder)[1]
    assert (report["verdict"], report["outputs"]["identical"]) == ("still_failing", 2)
    assert "the variable API_TOKEN" in [omission["subject"] for omission in report["omissions"]]


@pytest.mark.parametrize("name", ["DB_PASSWORD", "apiKey", "AWS_SECRET_ACCESS_KEY", "sasl.jaas.config", "SENTRY_DSN"])
def test_names_of_secrets(name):
    assert Masker().setting(name, "a-long-value") == MASK
    assert Masker([name]).setting(name, "a-long-value") == "a-long-value"


@pytest.mark.parametrize("name", ["PARTITION_KEY", "TOKEN_TTL_SECONDS", "PASSWORD_FILE", "AUTHOR", "BYPASS"])
def test_names_of_plain_settings(name):
    assert Masker().setting(name, "a-long-value") == "a-long-value"


@given(st.text(st.characters(codec="ascii", categories=["L", "N"]), min_size=9), st.sampled_from(["=", ": ", " = "]))
def test_an_assigned_secret_is_masked_in_any_text(secret, sign):
    assert "Z" + secret not in Masker().text(f'name{sign}x\n"password"{sign}"Z{secret}"\nurl{sign}a://u:Z{secret}@h')


def test_the_build_and_its_versions_are_described(lab):
    build = lab.build("import helper\nfor event in events(): pass", files={"helper.py": "", "unused.py": ""})
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-C", build.folder]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        subprocess.run([*git, *words], check=True)
    lab.sidecar()
    lab.feed([])
    fixture = lab.fixture(lab.run(build))
    assert fixture.process.git_commit == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert [name for name, _ in fixture.code.files] == ["helper.py", "service.py"]
    assert "confluent_kafka" in dict(fixture.code.packages)
    assert fixture.process.hash_seed.isdigit()


def test_what_the_tap_reads_for_itself_is_not_the_services_read(lab):
    recording = lab.record("for event in events(): out(event)", env={"GIT_COMMIT": "abc123", "TZ": "Asia/Tokyo"})
    process, read = recording.fixture.process, {getattr(it, "request_json", "") for it in recording.fixture.prologue}
    assert (process.git_commit, process.time_zone) == ("abc123", "Asia/Tokyo")
    assert '"IN"' in read and not read & {'"GIT_COMMIT"', '"TZ"'}
