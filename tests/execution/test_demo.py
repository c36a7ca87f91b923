import json
import subprocess
import sys

import pytest
from project import Project


@pytest.mark.heavy
def test_the_demo_learns_and_leaves_a_repository_to_explore(tmp_path):
    done = Project(tmp_path).installed("demo", "--json")
    demo, project = json.loads(done.stdout)["data"], Project(tmp_path / "rltrack-demo")

    assert "Training" in done.stderr
    assert all(result["score"] > 0.6 > 0.2 > result["untrained"] for result in demo["results"])
    stale_runs = [each["name"] for each in demo["status"]["stale"] if each["kind"] == "run"]
    assert (stale_runs, len(demo["status"]["stale"])) == (["grid-0", "grid-1", "grid-2"], 9)

    subprocess.run([sys.executable, "train.py"], cwd=project.root, check=True, capture_output=True)
    assert len(project.data("leaderboard", "holdout", "--env", "grid")["rows"]) == 1
    project.git("restore", "rewards.py")
    assert len(project.data("leaderboard", "holdout", "--env", "grid")["rows"]) == 3


def test_the_demo_never_writes_into_a_folder_that_holds_something(project):
    assert project.error("demo", ".", status=2)["code"] == "invalid_folder"
