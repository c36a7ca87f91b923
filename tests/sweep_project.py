"""A small trainer for sweeps, and ways to watch its processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

from project import RLTRACK

# It needs no rltrack. While $MEET/hold exists, it stops halfway and says where it is.
TRAINER = """
import json, os, sys, time
from pathlib import Path
import rewards

lr, seed = float(sys.argv[1]), int(os.environ.get("RLTRACK_SEED", 0))
meet = Path(os.environ.get("MEET", "nowhere"))
with open(os.environ["RLTRACK_METRICS"], "a", buffering=1) as log:
    for step in range(4):
        value = step * rewards.reward(True) - (lr - 0.2) ** 2 + seed / 100
        print(json.dumps({"step": step, "return": value}), file=log)
        if step == 1 and (meet / "hold").exists():
            (meet / "draft").write_text(f"{os.getpid()} {os.getppid()}")
            (meet / "draft").rename(meet / "held")
            time.sleep(300)
if lr < 0:
    sys.exit("the rate is negative")
Path("out/model.pt").write_text(f"{lr} {seed} {value}")
"""


def plan(project, name="lr", **fields):
    project.write("train.py", TRAINER)
    sweep = {
        "env": "grid",
        "algorithm": "ppo",
        "search_space": {"lr": [0.1, 0.2, 0.4]},
        "selection_rule": "max_final:return",
        "command": [sys.executable, "train.py", "{lr}"],
        "checkpoints": ["out/model.pt"],
    }
    given = {key: value for key, value in (sweep | fields).items() if value is not None}
    return project.tracker.plan_sweep(name, given)


def results(project, name="lr"):
    """All of a sweep that must not depend on where it ran."""
    status, found = project.tracker.sweep_status(name), {}
    for row in status.rows:
        series = project.tracker.series(row.id, "return")
        made = project.tracker.invalidate(row.id).invalidated
        weights = [(each.id, (project.root / each.name).read_text()) for each in made]
        curve = series.steps.tolist(), series.values.tolist()
        found[row.arm] = row.status, row.config, curve, weights, row.id == status.winner
    return found


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return not state.stdout.strip() or state.stdout.strip().startswith("Z")


def parent_of(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def start_held(project, *arguments):
    """Run rltrack until a trainer is halfway. Returns it, the trainer's pid and its worker's."""
    meet = Path(project.root).parent / "meet"
    meet.mkdir(exist_ok=True)
    (meet / "hold").touch()
    submitter = subprocess.Popen(
        [RLTRACK, *arguments],
        cwd=project.root,
        env=os.environ | {"MEET": str(meet)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    until(lambda: (meet / "held").exists() or submitter.poll() is not None)
    assert submitter.poll() is None, submitter.communicate()[0]
    trainer, worker = map(int, (meet / "held").read_text().split())
    (meet / "hold").unlink()
    (meet / "held").unlink()
    return submitter, trainer, worker
