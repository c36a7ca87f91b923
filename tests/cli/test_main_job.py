import json

import pytest
from project import GRID, HOLDOUT, REWARDS, Project


@pytest.mark.heavy
def test_the_main_job_through_the_installed_command(tmp_path):
    project = Project(tmp_path)
    project.git("init", "-q")
    project.write("envs/grid.json", GRID)
    project.write("envs/other.json", GRID | {"name": "other", "sources": []})
    project.write("benchmarks/holdout.json", HOLDOUT)
    project.write("rewards.py", REWARDS)
    project.write("ppo.yaml", "lr: 3e-4\n")
    project.write("metrics.ndjson", '{"step": 3, "loss": 0.5, "return": 12}\n')
    project.write("model.pt", "weights")

    def run(words):
        done = project.installed(*words.split(), "--json")
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)["data"]

    run("init")
    env = run("env register --file envs/grid.json")["id"]
    run("benchmark register --file benchmarks/holdout.json")
    started = run("run start ppo-7 --env grid --algorithm ppo --config ppo.yaml --seed 0")["id"]
    run("run start bystander --env envs/other.json")
    run("run log ppo-7 --file metrics.ndjson")
    checkpoint = run("run checkpoint ppo-7 model.pt --step 1000")["id"]
    run("run finish ppo-7")
    result = run("eval record --run ppo-7 --benchmark holdout --checkpoint model.pt --score 0.91")
    (row,) = run("leaderboard holdout")["rows"]
    wanted = {"rank": 1, "checkpoint": checkpoint, "run": started, "score": 0.91, "passed": True}
    assert wanted.items() <= row.items()
    shown = run("run show ppo-7")
    assert (shown["status"], shown["config"], shown["events"]) == ("finished", {"lr": 3e-4}, 2)

    predicted = run("invalidate grid")["invalidated"]
    assert [(each["kind"], each["path"]) for each in predicted] == [
        ("run", [env, started]),
        ("checkpoint", [env, started, checkpoint]),
        ("eval", [env, started, result["id"]]),
    ]
    project.write("rewards.py", REWARDS.replace("-0.01", "-0.02"))
    assert run("status")["stale"] == predicted
    assert project.installed("status").stdout.splitlines()[:5] == [
        "grid@1 changed in this checkout: rewards.py",
        "3 results are stale",
        "  run         ppo-7                 grid@1 → ppo-7",
        "  checkpoint  model.pt              grid@1 → ppo-7 → model.pt",
        f"  eval        holdout 0.91 (ppo-7)  grid@1 → ppo-7 → {result['id'][:17]}",
    ]
    assert project.installed("status", "--check").returncode == 4

    project.write("rewards.py", REWARDS)
    assert run("status --check")["stale"] == []
