"""verify, show and export as a user runs them."""

import json
from dataclasses import replace

from support.made import made, saved, step
from support.samples import fixture_of

from kreplay.model.records import Gap, Process, Snapshot


def test_show_gives_the_bytes_that_a_replay_gives(incident, repo):
    lab = incident.lab
    status, shown = lab.ask("show", incident.path, "--limit", 2, "--output", "recorded", cwd=repo)
    assert (status, shown["total"], len(shown["outputs"]), shown["partial"]) == (0, 7, 2, False)
    replayed = lab.ask("replay", incident.path, "--outputs", "replayed", "--require-recorded-build", cwd=repo)[1]
    assert replayed["verdict"] == "still_failing"
    assert (repo / "recorded").read_bytes() == (repo / "replayed").read_bytes()


def test_another_build_is_refused_on_request_and_its_differences_are_listed(incident, repo):
    (repo / "wallets.py").write_text((repo / "wallets.py").read_text().replace('"to": 1', '"to": 2'))
    status, answer = incident.lab.ask("replay", incident.path, "--require-recorded-build", cwd=repo)
    assert (status, answer["error"]["code"]) == (11, "another_build") and "wallets.py" in answer["error"]["message"]
    status, answer = incident.lab.ask("show", incident.path, "--show-diff", "--at", incident.seq(2), cwd=repo)
    (difference,) = answer["diff"]["differences"]
    assert status == 1 and difference["fields"] == [
        {"field": "value.balances.w-2", "expected": "1900", "actual": "2600"}
    ]


def test_an_envelope_is_checked(incident, repo):
    for amount, expected in (("null", 0), ("0", 11)):
        (repo / "m").write_text(f'{{"type": "deposit", "wallet": "w-2", "amount": {amount}}}\n')
        assert incident.lab.kreplay("show", incident.path, "--verify-envelope", repo / "m").returncode == expected


def test_an_incomplete_fixture_says_so_everywhere(incident, tmp_path):
    lab, path = incident.lab, saved(tmp_path / "gap.kreplay", made([step(0), step(1, Gap(2)), step(2)]))
    status, answer = lab.ask("verify", path)
    assert (status, answer["status"], answer["last_verified_seq"]) == (1, "incomplete", 7)
    assert lab.ask("show", path)[0] == 11
    forced = lab.kreplay("show", path, "--force", "--output", tmp_path / "out")
    assert forced.returncode == 0 and forced.stdout.startswith("partial")
    assert [json.loads(it)["partial"] for it in (tmp_path / "out").read_text().splitlines()] == [True, True]
    exported = lab.kreplay("export", path)
    assert exported.returncode == 1 and json.loads(exported.stdout.splitlines()[-1])["status"] == "incomplete"


def test_export_of_what_is_no_fixture_leaves_the_output_alone(incident, repo):
    done = incident.lab.kreplay("export", "service.py", "--output", "wallets.py", cwd=repo)
    assert done.returncode == 11 and "not a kreplay fixture" in done.stderr
    assert "class Wallets" in (repo / "wallets.py").read_text()


def test_inspect_says_when_a_window_has_fewer_messages_than_were_asked_for(lab):
    fixture = replace(fixture_of([1, 2]), snapshot=Snapshot(0, '{"nodes":{},"places":{}}'))
    for window, is_said in ((2, False), (3, True)):
        path = saved(lab.folder / "it.kreplay", replace(fixture, process=Process("sample", window=window)))
        assert (f"--window was {window}" in lab.kreplay("inspect", path).stdout) == is_said
