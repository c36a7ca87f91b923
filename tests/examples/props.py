"""The files and records that the examples speak of."""

import shutil

from gated import gate_spec
from lineages import Programme
from manual import ROOT, blocks
from project import GRID, REWARDS, Project
from seeds import add_group

LOGS_A_POINT = """import os
open(os.environ["RLTRACK_METRICS"], "a").write('{"step": 100, "success_rate": 1, "return": 1}\\n')
open("model.pt", "a").write("more")
"""


def add_first_files(project):
    environment, benchmark = blocks("docs/concepts.md", "json")
    project.write("envs/grid.json", environment)
    project.write("benchmarks/holdout.json", benchmark)
    project.write("rewards.py", REWARDS)
    project.write("ppo.yaml", "lr: 3e-4\n")
    project.write("metrics.ndjson", '{"step": 0, "return": 1, "loss": 1}\n')
    project.write("model.pt", "weights")


def empty_repository(folder):
    folder.mkdir()
    (project := Project(folder)).git("init", "-q", "-b", "main")
    return project


def add_run(project, name="ppo-7", score=0.91):
    project.write("model.pt", f"weights of {name}")
    with project.tracker.start_run(name, env="grid") as run:
        run.log({"return": 1}, step=0)
        run.checkpoint("model.pt", step=0)
    if score:
        project.tracker.record_eval(benchmark="holdout", checkpoint="model.pt", score=score)


def add_remote(project):
    """Returns its URL."""
    remote = project.root.parent / "host/project.git"
    Programme(project.root).publish(remote)
    return remote.as_uri()


def add_logs(project):
    project.write("logs/progress.csv", "step,return\n0,1\n")
    project.write("model/weights.pt", "weights")
    scores = {"results": {"sums": {"acc,none": 0.5}}, "higher_is_better": {"sums": {"acc": True}}}
    project.write("results.json", scores)


def add_scripts(project):
    project.write("train.py", LOGS_A_POINT)
    project.write("score.py", "print(0.91)")


def add_environments(project, *names):
    for name in names:
        project.tracker.register_environment(GRID | {"name": name, "sources": []})


def add_gates(project):
    project.write("gates.yaml", gate_spec(lint="true", tests="true"))


def add_groups(project):
    """Of two seeds each."""
    for group in ("wide", "ppo"):
        add_group(project.tracker, group, [len(group), 9])
    add_environments(project, "pong", "qbert")
    for game in ("pong", "qbert"):
        add_group(project.tracker, game, [1, 2], env=game)


def add_sweep_file(project):
    """Of one arm, where an example is about something else."""
    add_scripts(project)
    sweep = {"env": "grid", "search_space": {"lr": [1]}, "selection_rule": "max_final:return"}
    return project.write("sweeps/lr.yaml", sweep | {"command": ["python", "train.py"]})


def add_ledge(project):
    shutil.copytree(ROOT / "fixtures/ledge", project.root, dirs_exist_ok=True)
    project.commit()


def edit(project, path="rewards.py"):
    with (project.root / path).open("a") as file:
        file.write("\nSTEP_COST = 0.02\n")
