import json

from support.lab import KREPLAY
from support.servers import free_port, http_get, wait_for
from support.studio import PAYMENTS

from kreplay.model.rules import Rules
from kreplay.server.shadow.rounds import Shadow
from kreplay.storage.journal.local import LocalJournal


def feed(lab, amounts):
    lab.feed([{"user": "u", "amount": amount} for amount in amounts], boom=False)


def follow(shadow, messages):
    def seen():
        for info in shadow.runs():
            shadow.look(info)
        return shadow.findings.messages + shadow.findings.unreached >= messages

    wait_for(lambda: f"{messages} messages in {shadow.findings}", seen)
    return shadow.findings.as_json()


def test_each_live_message_counts_once_and_nothing_is_produced(lab):
    lab.sidecar()
    lab.run(lab.build(PAYMENTS))
    edits = {
        "same": ("", ""),
        "rounds": ("* 100", "// 2 * 200"),
        "crashes": ('event["user"]', 'event["user"][event["amount"] == 2]'),
    }
    journal = LocalJournal(lab.spool / "journal")
    shadows = {
        name: Shadow(journal, "Tiny", lab.build(PAYMENTS.replace(*edit)), Rules()) for name, edit in edits.items()
    }
    assert shadows["same"].findings.verdict == "unverified"
    feed(lab, [1, 2, 3, 4, 6])
    follow(shadows["rounds"], 4)
    feed(lab, [7, 8])  # the latest step is under way until the next one begins
    rounds = follow(shadows["rounds"], 6)
    [field] = rounds["fields"]
    assert rounds["verdict"] == "diverged" and rounds["windows"] > 1
    assert (field["field"], field["changed"], field["of"]) == ("value.cents", 3, rounds["messages"])
    assert (field["example"]["live"], field["example"]["candidate"], rounds["messages"] <= 7) == ("100", "0", True)
    assert follow(shadows["same"], 6)["verdict"] == "ok"
    crashes = follow(shadows["crashes"], 6)
    assert (crashes["verdict"], crashes["messages"], crashes["failures"][0]["count"]) == ("new_failure", 2, 1)
    assert len(lab.read(lab.out)) == 7 and lab.store.keys("") == []


def test_the_command_follows_redis_and_exports_metrics(lab, redis):
    where = ["--journal", redis.url]
    assert lab.ask("shadow", "--service", "tiny", *where)[1]["error"]["code"] == "not_found"
    lab.start("sidecar", *KREPLAY, "sidecar", "--spool", lab.spool, "--store", lab.store.url, *where)
    lab.run(lab.build(PAYMENTS))
    feed(lab, [1, 2, 3])
    wait_for("the run", lambda: lab.kreplay("shadow", "--for", 0, *where).returncode != 10)
    candidate, address = lab.build(PAYMENTS.replace('"user":', '"payer":')), f"127.0.0.1:{free_port()}"
    options = ["--service", "tiny", "--build", candidate.folder, "--metrics", address, "--every", 0.2, "--json"]
    shadow = lab.start("shadow", *KREPLAY, "shadow", *options, *where)
    changed = f'kreplay_shadow_outputs_total{{destination="{lab.out}",outcome="changed",service="tiny"}}'
    wait_for(lambda: f"metrics:\n{shadow.log}", lambda: changed in (http_get(f"http://{address}/metrics") or ""))
    assert shadow.stop() == 1
    report = json.loads(shadow.log[shadow.log.index("{\n") :])
    assert {it["field"] for it in report["fields"]} == {"value.user", "value.payer"}
