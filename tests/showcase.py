"""A project with something in every view of the page, and a browser to look at it with."""

import math
import os
import random
import shutil
import threading
from contextlib import contextmanager

from lineages import Programme
from project import GRID, sha

from rltrack.web import Server

# Read on import, since the tests' own set-up clears every RLTRACK_ variable.
BROWSER_IS_REQUIRED = os.environ.get("RLTRACK_REQUIRE_BROWSER") == "1"
HOSTILE = """'"></script><img src=x onerror=alert(1)><b>{{7*7}}%{x}"""
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def showcase(root, mark=""):
    """`mark` ends every name that a user chooses. `rewards.py` is edited, so `grid` is stale."""
    project = Programme.start(root)
    tracker = project.tracker
    for name in ("sim", "robot"):
        project.write(f"{name}.py", "FRICTION = 1\n")
        project.write(f"envs/{name}.json", GRID | {"name": name + mark, "sources": [f"{name}.py"]})
    project.commit()
    for name in ("sim", "robot"):
        tracker.register_environment(f"envs/{name}.json")
    sim, robot = f"sim{mark}", f"robot{mark}"

    project.grant(f"q1{mark}", promotions=4, gpu_hours=1.5)
    for number, scores in enumerate([(0.6, 0.62), (0.68, 0.77), (0.7, 0.91)], 1):
        options = {"parent": f"g{number - 1}", "env": sim, "approval": f"q1{mark}"}
        project.promoted(f"g{number}", *scores, **options)
    tracker.rename("g3", f"third{mark}")

    space = {"search_space": {"lr": [0.1, 0.01]}, "selection_rule": "max_final:return"}
    project.write("sweep.json", {"env": sim, "algorithm": "ppo", **space})
    tracker.plan_sweep(f"rates{mark}", "sweep.json")
    for arm, rate in enumerate((0.1, 0.01), 1):
        with tracker.start_run(f"rates{mark}-arm-{arm}", env=sim, config={"lr": rate}) as run:
            run.log({"return": float(arm)}, step=0)

    _train(project, f"old{mark}", 0, 0.7, env="grid", config={"lr": 0.01, "clip": 0.2})
    for seed in range(3):
        config = {"lr": 0.001, "clip": 0.2, f"note{mark}": f"wide{mark}"}
        _train(project, f"ppo-{seed}{mark}", seed, 0.8 + seed / 20, sim, config, f"ppo{mark}", mark)
    tracker.note(f"old{mark}", f"A first try.\n{mark}")
    for step, real in ((100, 0.3), (200, 0.5), (300, 0.55)):
        measured = {"metric": f"success{mark}", "direction": "maximize", "source": step / 330}
        where = {"source": sim, "target": robot, "run": f"ppo-0{mark}", "step": step}
        tracker.record_transfer(
            checkpoint=sha(step), measurements=[measured | {"target": real}], **where
        )
    tracker.init_study("night", task="walk")
    project.write("rewards.py", f"def reward(goal):\n    return 2.0 if goal else -0.01  # {mark}\n")
    return project


def _train(project, name, seed, score, env, config, group=None, mark=""):
    noise, steps = random.Random(seed), range(300)
    rising = [score * (1 - math.exp(-s / (50 + 30 * seed))) + noise.gauss(0, 0.03) for s in steps]
    with project.tracker.start_run(name, env=env, seed=seed, config=config, group=group) as run:
        run.log_columns({"return": rising, f"loss{mark}": [1 - r for r in rising]}, steps=steps)
        run.checkpoint(project.weights(f"model-{score:.2f}"), step=299)
    project.score(f"model-{score:.2f}", score)


@contextmanager
def served(project, port=0):
    server = Server(project.tracker, port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
