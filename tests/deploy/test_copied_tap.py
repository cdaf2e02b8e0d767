"""`kreplay tap`, and a copy of the tap as a pod uses it."""

import json
import stat
import subprocess
import sys

import pytest
from support.interpreters import python_with

from kreplay.tap.core import install

SHOW = "import json, os, sys; print(json.dumps([sys.path, os.environ['PYTHONPATH'], getattr(sys, 'own', 0)]))"


@pytest.fixture
def tap(lab):
    assert lab.kreplay("tap", "tap", "--spool", lab.spool).returncode == 0
    return lab.folder / "tap"


def prepare(tap, python=sys.executable, **env):
    subprocess.run([python, "-I", "-S", tap, "prepare"], env=env, check=True)


def test_a_copy_records_a_service_with_no_kreplay(lab, tap):
    python = python_with("confluent-kafka", version="3.10")
    build = lab.build("import own\nfor event in events(): out(event)", files={"lib/own.py": ""}, python=python)
    prepare(tap, python, PYTHONPATH=str(build.folder / "lib"))
    assert (tap / "record" / "__pycache__" / "recorder.cpython-310.pyc").exists()
    lab.sidecar()
    lab.feed([1, 2])
    env = lab.env | {"PYTHONPATH": f"{tap}/boot:$(PYTHONPATH)", "KREPLAY_SPOOL": str(lab.spool)}
    assert lab.fixture(lab.start("service", *build.command, cwd=build.folder, env=env)).failure.type == "Boom"


@pytest.mark.parametrize("enabled", ["1", "0"])
@pytest.mark.parametrize("joint", [":", "::"], ids=["helm", "kustomize"])
def test_the_images_own_path_and_sitecustomize_are_as_without_the_tap(lab, tap, enabled, joint):
    (lab.folder / "lib").mkdir()
    (lab.folder / "lib" / "sitecustomize.py").write_text("import sys; sys.own = getattr(sys, 'own', 0) + 1")

    def seen(path):
        env = {"PYTHONPATH": path, "KREPLAY_SPOOL": str(lab.spool), "KREPLAY_ENABLED": enabled}
        return json.loads(subprocess.check_output([sys.executable, "-c", SHOW], env=env, cwd=lab.folder))

    for own in ("", f"{lab.folder}/lib:relative", f":{lab.folder}/lib"):
        prepare(tap, PYTHONPATH=own)
        path, variable, customized = seen(f"{tap}/boot{joint}$(PYTHONPATH)")
        assert [path, own, customized] == seen(own)
        assert (variable, customized) == (f"{tap}/boot:{own}".rstrip(":"), bool(own))


def test_prepare_never_fails_the_pod(tap):
    (tap / "image-pythonpath").mkdir()
    prepare(tap)
    env = {"PYTHONPATH": f"{tap}/boot:$(PYTHONPATH)"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", SHOW], env=env))[1] == f"{tap}/boot"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@pytest.mark.parametrize("older", ["0.1.0", "with a list of its files"])
def test_copying_over_an_older_copy_removes_its_modules_and_nothing_else(tmp_path, older):
    fresh, copy, outside = tmp_path / "fresh", tmp_path / "copy", tmp_path / "outside"
    install.copy_to(str(fresh))
    modules = ["boot/sitecustomize.py", "recorder.py", "host/debug/console.py", "seams/gone.py"]
    bytecode = ["__pycache__/recorder.cpython-310.pyc", "host/debug/__pycache__/console.cpython-312.opt-1.pyc"]
    others = {"image-pythonpath", "notes.txt", "mine.py", "boot/usercustomize.py", "seams/README"}
    for name in [*modules, *bytecode, *others, "../outside/theirs.py"]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_text("old")
    (copy / "state").symlink_to(outside)
    if older != "0.1.0":
        (copy / install.FILE_LIST).write_text("\n".join([*modules, "../outside/theirs.py", "state/theirs.py"]))
    install.copy_to(str(copy))
    (copy / "state").unlink()
    assert files_in(copy) == files_in(fresh) | others
    assert {(copy / name).read_text() for name in others} == {"old"} and (outside / "theirs.py").exists()


def test_copying_again_works_but_not_among_other_files(lab, tap):
    prepare(tap)
    assert lab.kreplay("tap", tap).returncode == 0
    assert stat.S_IMODE(lab.spool.stat().st_mode) == 0o2777
    refused = lab.kreplay("tap", lab.folder)
    assert (refused.returncode, "holds other files" in refused.stderr) == (2, True)
    refused = lab.kreplay("tap", tap / "start.py" / "below")
    assert (refused.returncode, "cannot write" in refused.stderr) == (2, True)
