"""A simulator that lives outside the checkout can change without a change of its version."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from project import GRID, Project

from rltrack.tracker.task_index import indexed_files

ARENA = """
import gymnasium as gym
from arenas.scoring import reward

class Arena(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def step(self, action):
        return 0, reward(action), True, False, {}
"""
TRAIN = """
import sys, rltrack
from arenas.arena import Arena

def train(name):
    with rltrack.start_run(name, env=Arena()) as run:
        run.log({"return": 1.0})
"""


@pytest.fixture
def beside(tmp_path):
    """A package in another folder, as `pip install -e` leaves one."""
    other = Project(tmp_path / "beside")
    other.write("arenas/__init__.py", "")
    other.write("arenas/arena.py", ARENA)
    other.write("arenas/scoring.py", "def reward(action):\n    return 1.0\n")
    other.write("arenas/learner.py", "RATE = 1\n")
    return other


def execute(project, beside, script):
    env = {**os.environ, "PYTHONPATH": str(beside.root)}
    subprocess.run([sys.executable, "-c", TRAIN + script], cwd=project.root, env=env, check=True)


def states(project):
    return {run.name: project.tracker.why(run.id).state for run in project.tracker.runs()}


@pytest.mark.heavy
def test_an_edit_to_an_editable_simulator_makes_its_runs_stale(project, beside, monkeypatch):
    execute(project, beside, "train('a')")
    assert states(project) == {"a": "unverifiable"}
    monkeypatch.syspath_prepend(beside.root)
    beside.write("arenas/learner.py", "RATE = 2\n")
    assert states(project) == {"a": "current"}
    beside.write("arenas/scoring.py", "def reward(action):\n    return 2.0\n")
    assert project.data("status")["changed"][0]["files"] == ["module:arenas.scoring"]
    assert states(project) == {"a": "stale"}
    assert "arenas" not in sys.modules


@pytest.mark.heavy
def test_a_process_stays_on_the_editable_simulator_that_it_loaded(project, beside, monkeypatch):
    edit = f"open({str(beside.root / 'arenas/scoring.py')!r}, 'a').write('BONUS = 1')"
    execute(project, beside, f"train('before'); {edit}; train('unaware')")
    monkeypatch.syspath_prepend(beside.root)
    assert states(project) == {"before": "stale", "unaware": "stale"}


@pytest.mark.heavy
def test_run_exec_keeps_the_pins_that_only_its_script_can_find(project, beside):
    script = f"import sys; sys.path.append({str(beside.root)!r})\n{TRAIN}train('a')"
    project.text("run", "exec", "a", "--env", "grid", "--", sys.executable, "-c", script)
    assert "module:arenas.scoring" in project.tracker.environment("Arena").packages


@pytest.mark.heavy
def test_a_simulator_in_an_archive_has_no_modules_to_pin(project, beside):
    archive = shutil.make_archive(str(beside.root), "zip", beside.root)
    execute(project, Project(archive), "train('a')")
    assert states(project) == {"a": "current"}


def test_a_package_from_git_is_pinned_by_its_commit(project, tmp_path, monkeypatch):
    def install(commit):
        origin = {"url": "file:///sim", "vcs_info": {"vcs": "git", "commit_id": commit}}
        site.write("sim-0.1.dist-info/direct_url.json", json.dumps(origin))

    site = Project(tmp_path / "site")
    site.write("sim-0.1.dist-info/METADATA", "Name: sim\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(site.root)
    install("a" * 40)
    project.train("a", env=GRID | {"name": "simulated", "packages": ["sim"]})
    assert states(project) == {"a": "current"}
    install("b" * 40)
    assert states(project) == {"a": "stale"}


@pytest.mark.heavy
def test_an_arms_live_environment_is_pinned_as_the_job_had_it(project):
    project.write("arenas/arena.py", ARENA)
    scoring = project.write("arenas/scoring.py", "def reward(action):\n    return 1.0\n")
    project.write("arm.py", f"{TRAIN}train('a')\nopen({str(scoring)!r}, 'a').write('BONUS = 1')")
    sweep = {"env": "grid", "search_space": {"lr": [1]}, "selection_rule": "none"}
    project.tracker.plan_sweep("lr", sweep | {"command": [sys.executable, "arm.py", "{lr}"]})
    project.text("sweep", "run", "lr")
    assert list(states(project).values()) == ["stale"]


@pytest.mark.heavy
@pytest.mark.parametrize("named", ["'maze.json'", "'maze'", "json.load(open('maze.json'))"])
def test_the_spec_that_an_arm_names_is_pinned_as_the_job_had_it(project, named):
    spec = {"name": "maze", "sources": ["maze.py"], "task_suite": [{"file": "mazes.txt"}]}
    project.write("maze.json", json.dumps(GRID | spec))
    files = {"maze.py": "BONUS = 0\n", "mazes.txt": "the small maze\nthe large maze\n"}
    edits = [f"open({str(project.write(*each))!r}, 'w').write('a = 1')" for each in files.items()]
    if named == "'maze'":
        project.tracker.register_environment("maze.json")
    project.git("add", "-A")
    script = ["import json, rltrack", f"rltrack.start_run(env={named}).log(dict(x=1))", *edits]
    project.write("arm.py", "\n".join(script))
    sweep = {"env": "grid", "search_space": {"lr": [1]}, "selection_rule": "none"}
    project.tracker.plan_sweep("lr", sweep | {"command": [sys.executable, "arm.py", "{lr}"]})
    project.text("sweep", "run", "lr")
    assert list(states(project).values()) == ["stale"]

    for each in files.items():
        project.write(*each)
    assert list(states(project).values()) == ["current"]
    maze = project.tracker.environment("maze").id
    (index,) = project.tracker.read(lambda view: indexed_files(view.facts, maze))
    assert index["parts"]


@pytest.mark.heavy
@pytest.mark.parametrize(("imports", "after"), [("import sim", "stale"), ("", "current")])
def test_a_process_stays_on_the_package_that_it_imported(project, tmp_path, imports, after):
    site = Project(tmp_path / "site-packages")
    site.write("sim/__init__.py", "")
    site.write("sim-0.1.dist-info/RECORD", "sim/__init__.py,,\n")
    installed = site.write("sim-0.1.dist-info/METADATA", "Name: sim\nVersion: 0.1\n")
    script = f"""
import rltrack
{imports}
for name in ("before", "after"):
    with rltrack.start_run(name, env={GRID | {"name": "simulated", "packages": ["sim"]}}) as run:
        run.log(dict(x=1))
    open({str(installed)!r}, "w").write("Name: sim\\nVersion: 0.2\\n")
print(*(rltrack.open().why(name).state for name in ("before", "after")))
"""
    env = {**os.environ, "PYTHONPATH": str(site.root)}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=project.root, env=env)
    assert said.decode().split() == ["stale", after]
