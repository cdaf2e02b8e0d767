"""When a failure in replay is the recorded one, and what is kept of a stack dump."""

import pytest

from kreplay.model import failures
from kreplay.model.records import Failure, Frame


def error(message, source="total += event['amount']", line=10, stack=("main", "handle"), margin=""):
    frames = tuple(Frame("service.py", line, function, True) for function in stack)
    traceback = f'{margin}  File "service.py", line {line}, in {stack[-1]}\n{margin}    {source}\nKeyError: {message}\n'
    return Failure("crash", "KeyError", message, "", frames, traceback)


SAME = {
    "moved lines": (error("'amount'"), error("'amount'", line=44)),
    "a renamed function": (error("'amount'"), error("'amount'", line=3, stack=("main", "apply"))),
    "the same in a task group": (error("'amount'", margin="    | "), error("'amount'", stack=("apply",))),
    "an edited line": (error("'amount'"), error("'amount'", "total += int(event['amount'])")),
    "a new helper": (error("'amount'"), error("'amount'", "return e['amount']", stack=("main", "handle", "cents"))),
    "an address": (error("<Order object at 0x7f3a1c00be50>"), error("<Order object at 0x55d0aa01f2c0>")),
    "a UUID": (
        error("no job 0f8fad5b-d9cb-469f-a165-70867728950e"),
        error("no job aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee"),
    ),
    "an id": (error("request req_9fKx2Lq failed after 31 ms"), error("request req_Zp41bbA failed after 2 ms")),
    "a temporary file": (error("'/tmp/tmpab_cdefg'"), error("'/scratch/kreplay-host-x/files/tmp/tmp0k3j9zzq'")),
    "the build's folder": (error("'/app/rates.json'"), error("'/home/dev/ledger/rates.json'")),
    "a moved bare assert": (error("", "assert amount"), error("", "assert amount", line=12)),
}
DIFFERENT = {
    "another key on the next line": (error("'amount'"), error("'currency'", "unit = event['currency']", 11)),
    "another key on the same line": (error("'amount'", "event[name]"), error("'currency'", "event[name]")),
    "a numbered field": (error("'address1'"), error("'address2'")),
    "another file": (error("'/app/rates.json'"), error("'/app/fees.json'")),
    "the same words elsewhere": (error("'amount'"), error("'amount'", "log(row['amount'])", stack=("main", "audit"))),
    "another bare assert": (error("", "assert amount"), error("", "assert currency", line=11)),
}


@pytest.mark.parametrize("name", SAME | DIFFERENT)
def test_same_error(name):
    assert failures.same_error(*(SAME | DIFFERENT)[name]) == (name in SAME)


def test_another_python_may_word_the_error_of_the_same_line_differently():
    recorded = error("integer division or modulo by zero", "a // b")
    assert failures.same_error(recorded, error("division by zero", "a // b"), messages_may_differ=True)
    assert not failures.same_error(recorded, error("division by zero", "c // d"), messages_may_differ=True)


@pytest.mark.parametrize("monitor", ["watcher.py", "record/monitor.py"])
@pytest.mark.parametrize("tap", ["/kreplay/tap", "/app/.venv/lib/python3.12/site-packages/kreplay/tap", "/opt/copy"])
def test_a_dump_loses_the_taps_frames_and_keeps_a_folder_named_tap(tap, monitor):
    dump = f"""\
Thread 0x01 (most recent call first):
  File "{tap}/{monitor}", line 46 in _run

Thread 0x02 (most recent call first):
  File "/usr/lib/python3/site-packages/singer/tap/sync.py", line 5 in wait
  File "{tap}/seams/clock.py", line 70 in sleep
  File "/app/tap/watcher.py", line 9 in _run
  File "/app/service.py", line 20 in <module>
"""
    failure = failures.hung("no poll", dump, "/app")
    assert [it.file for it in failure.frames] == ["service.py", "tap/watcher.py", "singer/tap/sync.py"]
    assert 'File "tap/watcher.py", line 9' in failure.traceback
    assert tap not in failure.traceback and "0x01" not in failure.traceback
