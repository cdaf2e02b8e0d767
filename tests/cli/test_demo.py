import compileall
import json
import os
import shlex
import subprocess
import sys
import zipfile

from support.servers import ROOT, program

VERDICTS = [("crashing", "still_failing"), ("full", "fixed"), ("deposits-only", "variant_failed"), ("full", "fixed")]


def test_the_demo_and_the_commands_that_it_suggests(lab):
    program("redis-server")
    done = lab.kreplay("demo")
    assert done.returncode == 0, done.stderr
    assert "a real redis-server" in done.stdout and "put 0 messages" in done.stdout
    assert "variant_failed" in done.stdout and '"transfer"' in done.stdout
    assert '"amount" is null in the failing message' in done.stdout and "200 variants tried" in done.stdout
    assert "wallet.events[0] offset 5" in done.stdout and "value.balances.w-2: 1500 → 1475" in done.stdout
    suggested = [shlex.split(line)[1:] for line in done.stdout.splitlines() if line.startswith("  kreplay ")]
    statuses = {words[0]: lab.kreplay(*words, cwd=lab.folder / "kreplay-demo").returncode for words in suggested}
    assert statuses == {"list": 0, "inspect": 0, "replay": 1, "diff": 1, "shrink": 0, "find": 0, "shadow": 1}


def test_the_demo_from_a_wheel_with_no_redis(lab):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", lab.folder, ROOT]
    subprocess.run(pip, check=True)
    zipfile.ZipFile(next(lab.folder.glob("kreplay-*.whl"))).extractall(lab.folder / "installed")
    compileall.compile_dir(lab.folder / "installed", quiet=2)  # as pip does
    env = {"PYTHONPATH": str(lab.folder / "installed"), "PATH": os.devnull}
    where = subprocess.check_output(
        [sys.executable, "-c", "import kreplay; print(kreplay.__file__)"], env=env, text=True
    )
    assert where.startswith(str(lab.folder))
    done = lab.kreplay("demo", "--json", env=env)
    outcome = json.loads(done.stdout)
    assert outcome["journal"] == "local"
    assert [(result["build"], result["verdict"]) for result in outcome["results"]] == VERDICTS


def test_the_demo_leaves_a_folder_of_the_users_alone(lab):
    (lab.folder / "kreplay-demo" / "fixtures").mkdir(parents=True)
    assert lab.ask("demo")[0] == 2
    assert (lab.folder / "kreplay-demo" / "fixtures").exists()
