"""CPython's own tests of the modules that the tap patches must pass recorded wherever they pass bare.

They come from the interpreter's `test` package, which Debian ships as libpython3.X-testsuite. The slow ones run only
with KREPLAY_TEST_CPYTHON=all, as in `make test-cpython`. None is given the `network` resource.
"""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.lab import KREPLAY
from support.servers import missing

QUICK = (
    *("test_time", "test_random", "test_secrets", "test_uuid", "test_file", "test_builtin", "test_os"),
    *("test_wait3", "test_asyncio.test_base_events", "test_sqlite3", "test_urllib2"),
)
SLOW = (
    *("test_datetime", "test_io", "test_posix", "test_threading", "test_logging", "test_sys", "test_fork1"),
    *("test_asyncio.test_tasks", "test_urllib", "test_subprocess"),
)


@pytest.fixture(scope="module")
def python():
    for candidate in (os.environ.get("KREPLAY_TEST_INTERPRETER", sys.executable), "/usr/bin/python3"):
        if subprocess.run([candidate, "-c", "import test.test_time"], capture_output=True).returncode == 0:
            return candidate
    return missing("CPython's test package")


def outcomes(lab, command):
    """Each test's name → None if it passed, and otherwise why it failed or was skipped."""
    report = lab.folder / "report.xml"
    report.unlink(missing_ok=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(lab.folder), "TMPDIR": str(lab.folder), "LANG": "C.UTF-8"}
    done = subprocess.run(
        [*command, "--junit-xml", report], cwd=lab.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
    output = (done.stdout + done.stderr).decode(errors="replace")
    assert report.exists() and "after an error in kreplay itself" not in output, output[-5000:]
    results = {}
    for case in ElementTree.parse(report).iter("testcase"):
        problems = [f"{part.tag}: {part.text}" for part in case if part.tag in ("error", "failure", "skipped")]
        results[case.get("name")] = "\n".join(problems) or results.get(case.get("name"))
    return results


def harmed_tests(lab, python, module, prefix):
    """The tests that pass bare, but not when their command is given this prefix."""
    regrtest = [python, "-m", "test", "--timeout", "900", module]
    prefixed = outcomes(lab, [*prefix, *regrtest])
    assert None in prefixed.values()
    # Only the tests that did not pass are run bare, which halves the time.
    suspects = {name: why for name, why in prefixed.items() if why}
    if not suspects:
        return {}
    (lab.folder / "suspects").write_text("\n".join(map(short_name, suspects)))
    bare = outcomes(lab, [*regrtest, "--matchfile", lab.folder / "suspects"])
    return {name: why for name, why in suspects.items() if name not in bare or bare[name] is None}


def short_name(name):
    return name.split()[0].rpartition(".")[2]


@pytest.mark.parametrize("module", QUICK + SLOW if os.environ.get("KREPLAY_TEST_CPYTHON") == "all" else QUICK)
def test_what_passes_bare_passes_recorded(lab, python, module):
    harmed = harmed_tests(lab, python, module, [*KREPLAY, "run", "--spool", lab.spool, "--"])
    assert not harmed, "\n".join(f"{name}\n{why[-1500:]}" for name, why in harmed.items())


def test_a_harmful_patch_would_be_found(lab, python):
    (lab.folder / "sitecustomize.py").write_text("import secrets; secrets.randbelow = lambda bound: bound")
    harmed = harmed_tests(lab, python, "test_secrets", ["env", f"PYTHONPATH={lab.folder}"])
    assert list(map(short_name, harmed)) == ["test_randbelow"]
