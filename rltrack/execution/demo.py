"""The demo: real training in a new repository, then a reward edit."""

from __future__ import annotations

import json
import os
import runpy
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from rltrack.records.notices import progress
from rltrack.records.refusals import BadInput
from rltrack.store.git import NO_HOOKS, run_git
from rltrack.tracker.evals import record_eval
from rltrack.tracker.live_run import start_run
from rltrack.tracker.registration import register_benchmark, register_environment
from rltrack.tracker.setup import init
from rltrack.tracker.staleness import Status, status
from rltrack.tracker.workspace import Workspace

_RUNS = (("grid", 0), ("grid", 1), ("grid", 2), ("sparse", 0))
_EDIT = ("STEP_COST = 0.01", "STEP_COST = 0.03")
_TRAINING = {"version": "1", "task_suite": [f"maze-{number}" for number in range(1, 13)]}
_SPECS = {
    "envs/grid.json": {
        "name": "grid",
        **_TRAINING,
        "reward_specification": {"goal": 1, "shaping": "rewards.py"},
        "sources": ["rewards.py", "train.py"],
    },
    "envs/sparse.json": {
        "name": "sparse",
        **_TRAINING,
        "reward_specification": {"goal": 1},
        "sources": ["train.py"],
    },
    "benchmarks/holdout.json": {
        "name": "holdout",
        "version": "1",
        "task_suite": [f"maze-{number}" for number in range(101, 109)],
        "scoring_function": "success_rate",
        "direction": "maximize",
        "pass_criteria": {"at_least": 0.8},
    },
}


@dataclass
class DemoResult:
    run: str
    env: str
    untrained: float
    score: float


@dataclass
class Demo:
    folder: str
    results: list[DemoResult]
    edit: tuple[str, str]
    status: Status


class _Tracker(Workspace):
    """As much of the API as the demo's script uses; the API itself is the layer above."""

    start_run = start_run
    record_eval = record_eval


def run_demo(folder: str | None = None) -> Demo:
    root, project = new_folder(folder), Path(__file__).with_name("demo_project")
    files = {name: (project / name).read_text() for name in ("rewards.py", "train.py")}
    tracker = create_project(
        root, files | {".gitignore": "checkpoints/\n"}, _SPECS, "Add a maze agent"
    )
    script = runpy.run_path(str(root / "train.py"))
    untrained = script["success_rate"](script["new_table"](), 400)
    results = []
    with progress("Training", len(_RUNS) * script["CONFIG"]["episodes"]) as advance:
        for env, seed in _RUNS:
            score = script["train"](tracker, env, seed, advance).score
            results.append(DemoResult(f"{env}-{seed}", env, untrained, score))
    rewards = root / "rewards.py"
    rewards.write_text(rewards.read_text().replace(*_EDIT))
    return Demo(str(root), results, _EDIT, status(tracker))


def new_folder(folder: str | None) -> Path:
    names = ("rltrack-demo" + f"-{number}" * (number > 1) for number in count(1))
    root = Path(folder or next(name for name in names if not os.path.lexists(name))).absolute()
    try:
        root.mkdir(parents=True, exist_ok=True)
        cause = "it is not empty" if any(root.iterdir()) else None
    except OSError as error:
        cause = error.strerror
    if cause:
        raise BadInput(
            "invalid_folder",
            f"cannot make the demo in {root}: {cause}",
            "Name a new or empty folder.",
        )
    return root


def create_project(
    root: Path, files: dict[str, str], specs: dict[str, Any], message: str
) -> _Tracker:
    written = {path: json.dumps(spec, indent=2) + "\n" for path, spec in specs.items()}
    for path, text in (files | written).items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    run_git(str(root), "init", "--quiet", "--initial-branch=main")
    tracker = _Tracker(root)
    init(tracker)
    run_git(str(root), "add", "--force", ".")
    # The demo must work whatever the user's git is set to ask for.
    settings = ("user.name=rltrack demo", "user.email=", "commit.gpgSign=false")
    options = [word for setting in settings for word in ("-c", setting)]
    run_git(str(root), *NO_HOOKS, *options, "commit", "--quiet", f"--message={message}")
    for path in specs:
        (register_environment if path.startswith("envs/") else register_benchmark)(tracker, path)
    return tracker
