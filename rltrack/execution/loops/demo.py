"""The demo of the loop: a built-in learner improves itself in a new repository."""

from __future__ import annotations

import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from rltrack.execution import learners
from rltrack.execution.demo import create_project, new_folder
from rltrack.execution.loops.controller import LoopOptions, run_loop
from rltrack.records.refusals import BadInput
from rltrack.tracker.approvals import grant_approval
from rltrack.tracker.loop_status import LoopStatus
from rltrack.tracker.workspace import Workspace

_SPECS = ("envs/train", "benchmarks/proxy", "benchmarks/holdout", "benchmarks/confirm")


@dataclass
class LoopDemo:
    folder: str
    loop: LoopStatus


def bandit_tasks(prefix: str, *examples: tuple[float, float, float]) -> dict[str, Any]:
    """From each example's feature and two rewards."""
    listed = [
        {"id": f"{prefix}-{number}", "feature": feature, "rewards": rewards}
        for number, (feature, *rewards) in enumerate(examples, 1)
    ]
    return {"task_suite": [example["id"] for example in listed], "examples": listed}


def _bandit(prefix: str, feature: float) -> dict[str, Any]:
    return bandit_tasks(prefix, (feature, 0, 1), (-feature, 1, 0))


def _cartpole(first: int, count: int) -> dict[str, Any]:
    seeds = {"from": first, "to": first + count - 1}
    return {"task_suite": [{"id": "CartPole-v1", "seeds": seeds}]}


_DEMOS: dict[str, dict[str, Any]] = {
    "bandit": {
        "source": "bandit.py",
        "tasks": [*[_bandit("train", 1)] * 2, _bandit("held", 0.8), _bandit("final", 0.9)],
        "score": {"scoring_function": "expected_reward", "bounds": [0, 1]},
        "approval": {"promotions": 3, "max_gap": 0.2, "env_steps": 2048},
        "loop": {
            "name": "bandit",
            "trainer": "learner.py:Bandit",
            "seed": 42,
            "config": {"weight": 0, "samples": 256, "rate": 0.5},
            "allowance": {"collect": {"env_steps": 256}},
            "stop": {"gap_rise": 0.05},
        },
    },
    "torch": {
        "source": "policy_gradient.py",
        "tasks": [
            _cartpole(*span) for span in ((0, 10**5), (0, 20), (10**6, 50), (2 * 10**6, 100))
        ],
        "score": {"scoring_function": "mean_return", "scale": 500, "bounds": [0, 500]},
        "approval": {"promotions": 30, "env_steps": 2_000_000, "wall_seconds": 3600},
        "loop": {
            "name": "cartpole",
            "trainer": "learner.py:PolicyGradient",
            "seed": 0,
            "config": {"steps": 4096, "learning_rate": 0.001},
            "allowance": {
                "collect": {"env_steps": 4096, "seconds": 300},
                "train": {"seconds": 300},
                "evaluate": {"env_steps": 50_000, "seconds": 300},
            },
            "stop": {"target": 475, "patience": 8, "gap_rise": 0.3},
        },
    },
}


def loop_project(kind: str, folder: str | None = None) -> Workspace:
    """A new repository with the learner, its specs, `loop.json` and the approval `demo`."""
    needed = ("torch", "gymnasium", "safetensors") if kind == "torch" else ()
    for library in (name for name in needed if importlib.util.find_spec(name) is None):
        hint = "Run `pip install 'rltrack[torch]'`, or try --loop bandit."
        raise BadInput("learner_unavailable", f"{library} is not installed", hint)
    demo = _DEMOS[kind]
    scored = demo["score"] | {"direction": "maximize"}
    extras = [{"reward_specification": "as the tasks give it"}, scored | {"held_out": False}]
    specs = {
        f"{path}.json": {"name": Path(path).name, "version": "1", **extra, **tasks}
        for path, tasks, extra in zip(_SPECS, demo["tasks"], [*extras, scored, scored], strict=True)
    }
    loop = demo["loop"] | {"env": "train", "approval": "demo", "confirmation": "confirm"}
    files = {"learner.py": Path(learners.__file__).with_name(demo["source"]).read_text()}
    files["loop.json"] = json.dumps(loop, indent=2) + "\n"
    tracker = create_project(new_folder(folder), files, specs, f"Add a {loop['name']} learner")
    grant_approval(tracker, "demo", proxy="proxy", held_out="holdout", **demo["approval"])
    return tracker


def run_loop_demo(kind: str, folder: str | None = None, **options: Unpack[LoopOptions]) -> LoopDemo:
    tracker = loop_project(kind, folder)
    return LoopDemo(tracker.locate("."), run_loop(tracker, "loop.json", **options))
