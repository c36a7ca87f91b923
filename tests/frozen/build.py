"""Builds a store that holds every kind of record, and freezes it with its answers.

    PYTHONPATH=tests python tests/frozen/build.py fixtures/store-v2

A frozen store stands for the stores that users hold, so this never replaces one. When a kind or a
format is added, teach it to this script and freeze another.
"""

import json
import os
import random
import struct
import sys
import tempfile
from array import array
from pathlib import Path

from frozen_store import answer, contents, questions, thaw
from gated import LINK, branch, register_gates
from lineages import Programme, new_key
from project import GRID, HOLDOUT, sha
from study_lab import GO, LEDGE, REPLICATE, Lab
from sweep_project import plan

from rltrack.execution.loops.demo import loop_project
from rltrack.records.models.base import KINDS

JOINING = """
import rltrack
with rltrack.start_run(seed=7, config={"lr": 0.1}) as run:
    run.log({"return": 1}, step=0)
"""


def add_study(project):
    tracker, sealed = project.tracker, project.root.parent / "banks.json"
    commitment = tracker.seal_banks(sealed).commitments["scale"]
    scale = REPLICATE | {"name": "scale", "steps": 2100, "commitment": commitment}
    rungs = [rung | {"worlds": 200} for rung in (REPLICATE, scale)]
    lab = Lab.start(project.root, baseline__rungs=rungs)
    for name in ("alive", "shaping"):
        lab.propose(name)
    tracker.run_study(**GO)
    tracker.revert_candidate("shaping", reason="second thoughts")
    said = {"hypothesis": "It did help.", "risks": "None.", "decision_rule": "Ladder."}
    patch = LEDGE / "candidates/shaping.patch"
    tracker.propose_candidate("again", kind="reward_parameters", patch=patch, **said)
    tracker.run_study(**GO)
    tracker.finish_study("night")
    tracker.run_study(**GO, sealed=sealed)
    tracker.reveal_banks("night", sealed=sealed)


def add_loop(project):
    demo = project.root.parent / "bandit"
    loop_project("bandit", str(demo))
    for file in Programme(demo).git("ls-files").split():
        if file not in (".gitignore", "rltrack.toml"):
            text = (demo / file).read_text().replace('"name": "holdout"', '"name": "held"')
            project.write(file.replace("holdout", "held"), text)
    project.commit()
    for file in project.root.glob("benchmarks/*.json"):
        project.tracker.register_benchmark(file)
    project.tracker.register_environment("envs/train.json")
    terms = {"proxy": "proxy", "held_out": "held", "env_steps": 2048}
    project.tracker.grant_approval("demo", promotions=1, **terms)
    project.tracker.run_loop("loop.json")


def add_columns(project):
    noise, steps = random.Random(0), range(400)
    columns = {
        "f64": [noise.random() for _ in steps],
        "f32": array("f", [noise.random() for _ in steps]).tolist(),
        "i64": [noise.getrandbits(40) for _ in steps],
        "scaled": [(1000 + 7 * step + noise.randrange(3)) / 100 for step in steps],
        "whole": [step // 4 if step % 4 == 0 else step / 4 for step in steps],
    }
    (marked,) = struct.unpack(">d", bytes.fromhex("7ff8000000000123"))
    spelt = [1, 2.5, -0.0, float("nan"), marked, float("inf"), -float("inf"), 2**70]
    with project.tracker.start_run("columns", env="grid") as run:
        run.log_columns(columns, steps=steps)
        run.log_columns({"deltas": [1] * 40}, steps=[step**2 for step in range(40)])
        for step, value in enumerate(spelt):
            run.log({"spelt": value}, step=step)
        run.log({"tagged": 0.5}, step=3, tags={"worker": "1"}, axis="episode")


def add_runs(project):
    tracker = project.tracker
    project.write("scratch.py", "UNCOMMITTED = True\n")
    project.train("first", 0.7, seed=0, config={"lr": 3e-4})
    with tracker.start_run(resume="first") as run:
        run.log({"return": 2.0}, step=1)
    tracker.derive_checkpoint(project.weights("pruned"), ["first.pt"])
    project.train("tuned", 0.8, base="pruned.pt")
    tracker.rename("tuned", "best")
    tracker.note("best", "Größer ist besser.")
    tracker.tag("best", "keep")
    tracker.retract("first", reason="a doubt")
    tracker.reinstate("first", reason="settled")
    tracker.retract(project.score("pruned", 0.99), reason="a typing mistake")
    tracker.exec_run(["python3", "-c", JOINING], "joined", env="grid")
    project.write("progress.csv", "step,return\n0,1\n1,2.5\n")
    tracker.import_runs("progress.csv", env="grid", name="imported")
    project.write("results.json", {"results": {"holdout": {"acc,none": 0.4}}})
    tracker.import_evals("results.json", checkpoint=sha(1), benchmark="holdout")
    measured = {"metric": "success", "direction": "maximize", "source": 0.9, "target": 0.6}
    tracker.record_transfer(
        checkpoint="first.pt", source="grid", target="train", measurements=[measured]
    )
    tracker.purge(project.train("regretted", 0.1).id, reason="not to be kept")


def add_versions(project):
    tracker = project.tracker

    def reward(name, goal):
        project.write(f"{name}.py", f"def reward(goal):\n    return {goal}\n")
        project.write(f"envs/{name}.json", GRID | {"name": name, "sources": [f"{name}.py"]})
        project.commit()

    for name in ("equated", "retired", "refreshed", "edited"):
        reward(name, 1)
        tracker.register_environment(f"envs/{name}.json")
        if name == "refreshed":
            tracker.exec_run(["python3", "-c", JOINING], f"on-{name}", env=name)
        else:
            project.train(f"on-{name}", env=name, score=0.3)
        reward(name, 2)
        if name == "equated":
            tracker.equate(name, reason="no run reached the goal")
        elif name == "retired":
            tracker.register_environment(f"envs/{name}.json")
            tracker.retire(tracker.run(f"on-{name}").env, reason="a better reward")
        elif name == "refreshed":
            tracker.refresh(execute=True)


def add_contamination(project):
    project.write("tasks.jsonl", '{"id": "maze-1"}\n{"id": "maze-7"}\n')
    suite = [{"file": "tasks.jsonl", "field": "id"}]
    project.write("benchmarks/leaky.json", HOLDOUT | {"name": "leaky", "task_suite": suite})
    project.tracker.register_benchmark("benchmarks/leaky.json")
    project.tracker.declare_contamination("leaky", "grid", reason="made from the same mazes")


def add_sweep(project):
    trainer = (project.root / "train.py").read_text()
    plan(project, search_space={"lr": [0.1, 0.2]}, command=["python3", "arm.py", "{lr}"])
    (project.root / "train.py").rename(project.root / "arm.py")
    project.write("train.py", trainer)
    project.commit()
    project.tracker.run_sweep("lr")


def add_episodes(project):
    register_gates(project, tests="python3 -c 'import calc'")
    project.commit()
    tree = branch(project, "feature", calc="ANSWER = 42\n")
    episode = project.tracker.run_episode(env="ci", tree=tree, pull_request=LINK(1))
    project.tracker.replay_episode(episode.id)
    project.tracker.record_outcome(LINK(1), merged=True)


def add_lineage(project):
    tracker, key = project.tracker, new_key(project.root.parent, "key")
    with tracker.signing(key):
        tracker.add_approver("lead", f"{key}.pub")
        project.grant("q1", promotions=1)
        project.promoted("g1", 0.6, 0.62)
        tracker.amend_approval("q1", promotions=3)
        project.promoted("g2", 0.7, 0.75, parent="g1")
        tracker.revoke_approval(project.grant("withdrawn").id)
        project.grant("moved")
        project.publish(project.root.parent / "remote.git")
        tracker.move_approval("moved", to="origin")


def build(folder):
    project = Programme.start(folder / "project")
    parts = (add_study, add_loop, add_columns, add_runs, add_contamination, add_sweep)
    for add in (*parts, add_episodes, add_versions, add_lineage):
        add(project)
    project.commit()
    return project


def main(stem):
    bundle, recorded = (Path(stem + suffix).resolve() for suffix in (".bundle", ".ndjson"))
    if bundle.exists():
        sys.exit(f"{bundle} is frozen: give another name")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        (settings := folder / "gitconfig").write_text("[user]\nname = Test\nemail = t@t.invalid\n")
        os.environ |= {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_NOSYSTEM": "1"}
        build(folder).git("bundle", "create", str(bundle), "main", "refs/notes/rltrack")
        thawed = thaw(bundle, folder / "thawed")
        rows = [{"asked": each, "answer": answer(thawed, each)} for each in questions(thawed)]
        lacking = KINDS.keys() - contents(thawed).kinds.keys()
    recorded.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    print(f"{len(rows)} answers; kinds that it lacks: {', '.join(sorted(lacking)) or 'none'}")


if __name__ == "__main__":
    main(sys.argv[1])
