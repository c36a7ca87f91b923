"""A process goes on running a module after its file is edited, and its runs must say so."""

import os
import subprocess
import sys

import pytest
from project import GRID, HOLDOUT, REWARDS

pytestmark = pytest.mark.heavy

PRELUDE = """
import importlib, pathlib, subprocess, sys
import rltrack

def edit(name, line="SCALE = 2"):
    with open(name, "a") as file:
        file.write(line + "\\n")

def train(name, **options):
    try:
        with rltrack.start_run(name, **({"env": "grid"} | options)) as run:
            run.log({"return": 1.0})
    except rltrack.Refusal as refusal:
        print(refusal.code, refusal.details["files"])
"""


def execute(project, script, *flags):
    project.write("train.py", PRELUDE + script)
    project.write("learner.py", "RATE = 1\n")
    project.write(".gitignore", "*.pt\n__pycache__\nlocal.py\n")
    project.commit()
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *flags, "train.py"]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def states(project):
    return {run.name: project.tracker.why(run.id).state for run in project.tracker.runs()}


def restored(project, run, path):
    folder = project.root.parent / f"restored-{run}"
    project.tracker.restore_run(run, folder)
    return (folder / path).read_text()


@pytest.mark.parametrize("env", ["grid", "envs/grid.json"])
def test_a_run_on_the_reward_that_was_imported_before_an_edit_is_stale(project, env):
    done = execute(
        project,
        f"""
import rewards
train("before")
edit("rewards.py")
subprocess.run([sys.executable, "-c", "import rewards"])
train("unaware", env={env!r})
importlib.reload(rewards)
train("reloaded")
""",
    )
    assert states(project) == {"before": "stale", "unaware": "stale", "reloaded": "current"}
    assert done.stderr.count("still runs rewards.py as it was") == 1
    assert len({project.tracker.run(name).env for name in ("before", "unaware")}) == 1
    assert restored(project, "unaware", "rewards.py") == REWARDS
    assert not project.tracker.run_code("unaware").dirty


def test_a_version_that_only_the_process_holds_is_not_offered_as_cosmetic(project):
    execute(
        project,
        """
import rewards
train("before")
edit("rewards.py")
spec = pathlib.Path("envs/grid.json")
spec.write_text(spec.read_text().replace('"1"', '"2"'))
train("unaware")
""",
    )
    assert states(project) == {"before": "stale", "unaware": "stale"}
    assert [changed.cosmetic for changed in project.tracker.status().changed] == [False, False]


def test_an_edit_between_the_import_and_the_first_run_is_refused_until_undone(project):
    done = execute(
        project,
        f"""
import rewards
edit("rewards.py")
train("unaware")
pathlib.Path("rewards.py").write_text({REWARDS!r})
train("undone")
""",
    )
    assert done.stdout == "environment_was_mutated ['rewards.py']\n"
    assert states(project) == {"undone": "current"}


@pytest.mark.parametrize("flags", [[], ["-B"]])
def test_an_edit_before_the_import_is_what_runs(project, flags):
    script = """
subprocess.run([sys.executable, "-c", "import rewards"])
edit("rewards.py")
import rewards
train("aware")
"""
    assert "still runs" not in execute(project, script, *flags).stderr
    assert states(project) == {"aware": "current"}


def test_a_run_is_not_resumed_on_a_reward_that_only_the_process_holds(project):
    project.train("old")
    done = execute(
        project,
        f"""
edit("rewards.py")
import rewards
train("new")
pathlib.Path("rewards.py").write_text({REWARDS!r})
train(None, resume="old")
""",
    )
    assert done.stdout == "environment_was_mutated ['rewards.py']\n"


def test_a_score_from_a_scorer_that_was_imported_before_an_edit_is_stale(project):
    project.write("benchmarks/holdout.json", HOLDOUT | {"sources": ["learner.py"]})
    script = """
import learner
rltrack.open().record_eval(benchmark="holdout", checkpoint="train.py", score=0.1)
edit("learner.py")
rltrack.open().record_eval(benchmark="holdout", checkpoint="train.py", score=0.2)
"""
    execute(project, script)
    assert [result.kind for result in project.tracker.status().stale] == ["eval", "eval"]


def test_a_transfer_measured_on_a_reward_that_was_imported_before_an_edit_is_stale(project):
    script = f"""
import rewards
train("before")
edit("rewards.py")
rltrack.open().record_transfer(
    checkpoint="train.py",
    source="grid",
    target={GRID | {"name": "robot", "sources": []}},
    measurements=[dict(metric="success", direction="maximize", source=0.9, target=0.6)],
)
"""
    execute(project, script)
    assert sorted(result.kind for result in project.tracker.status().stale) == ["run", "transfer"]


def test_a_snapshot_holds_the_modules_that_ran(project):
    project.write("local.py", "PLACE = 1\n")
    execute(
        project,
        """
import learner, local
train("before")
edit("learner.py")
edit("local.py")
subprocess.run(["git", "commit", "-qam", "Edit"])
train("unaware")
""",
    )
    assert states(project) == {"before": "current", "unaware": "current"}
    assert restored(project, "unaware", "learner.py") == "RATE = 1\n"
    code = project.tracker.run_code("unaware")
    assert (code.dirty, code.omitted) == (True, ["local.py"])


def test_a_script_that_changed_since_it_began_is_not_taken_for_what_ran(project):
    execute(project, "edit('train.py')\ntrain('unaware')\n")
    assert project.tracker.run_code("unaware").omitted == ["train.py"]


def test_a_module_that_training_imports_is_met_on_the_next_heartbeat(project):
    execute(
        project,
        """
with rltrack.start_run("before", env="grid") as run:
    import rewards
    run.log({"return": 1.0})
    run._hand_in([])
    edit("rewards.py")
train("unaware")
""",
        "-B",
    )
    assert states(project) == {"before": "stale", "unaware": "stale"}


def test_the_second_run_under_run_exec_knows_what_the_first_loaded(project):
    script = "import rewards\ntrain('a', seed=1)\nedit('rewards.py')\ntrain('second', seed=2)\n"
    project.write("train.py", PRELUDE + script)
    project.text("run", "exec", "first", "--env", "grid", "--", sys.executable, "-B", "train.py")
    assert states(project) == {"first": "stale", "second": "stale"}


def test_under_autoreload_the_files_are_taken_as_they_are(project):
    script = """
import rewards
sys.modules["IPython.extensions.autoreload"] = sys
edit("rewards.py")
train("patched")
"""
    execute(project, script)
    assert states(project) == {"patched": "current"}


def test_a_source_that_is_imported_from_a_differing_copy_is_refused(project):
    project.write("envs/grid.json", GRID | {"sources": ["src/arenas"]})
    for home in ("src", "../installed"):
        project.write(f"{home}/arenas/__init__.py", "")
        project.write(f"{home}/arenas/scoring.py", REWARDS)
    script = """
sys.path.append("../installed")
import arenas
train("alike")
edit("src/arenas/scoring.py")
train("unaware")
"""
    assert execute(project, script).stdout == "environment_was_mutated ['src/arenas/scoring.py']\n"
    assert states(project) == {"alike": "stale"}


def test_a_folder_that_is_named_after_a_library_is_no_copy_of_it(project):
    project.write("envs/grid.json", GRID | {"sources": ["wrappers/json/__init__.py"]})
    project.write("wrappers/json/__init__.py", REWARDS)
    execute(project, "import json\ntrain('a')\n")
    assert states(project) == {"a": "current"}


@pytest.mark.parametrize("start", [["train.py"], ["-O", "train.py"], ["-m", "train"]])
def test_an_unchanged_script_is_what_ran_however_it_is_saved_and_started(project, start):
    odd = 'é = {"ü", 1e999} if 1 in {1, 2} else f"{-0.0!r}"\n\x0c\nassert é\ntrain("a")  # End'
    project.write("train.py", (PRELUDE + odd).replace("\n", "\r\n").encode("utf-8-sig"))
    project.write(".gitignore", "__pycache__\n")
    project.commit()
    subprocess.run([sys.executable, *start], cwd=project.root, check=True)
    assert not project.tracker.run_code("a").dirty
