"""Time comparisons, statistics and listings: python tests/benchmarks/comparisons.py"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy

sys.path.insert(0, str(Path(__file__).parents[1]))
from project import Project
from seeds import add_run

POINTS, GROUPS, SEEDS = 1_000_000, 500, 10


def timed(project, label, command):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    project.installed(*command.split(), check=True)
    print(f"{label}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f} s of CPU")


def long_runs(project):
    random = numpy.random.default_rng(0)
    for name in ("a0", "a1", "b0", "b1"):
        with project.tracker.start_run(name, env="grid", group=name[0], seed=int(name[1])) as run:
            run.log_columns({"return": random.normal(size=POINTS)}, steps=range(POINTS))
    print(f"Runs of {POINTS:,} points")
    for command in (
        "compare a0 b0",
        "plot a0 b0",
        "stats paired --candidate a --incumbent b --metric return",
    ):
        timed(project, f"  {command}", command)


def many_runs(project):
    with project.tracker.batch():
        for group in range(GROUPS):
            for seed in range(SEEDS):
                config = {f"p{n}": n for n in range(20)} | {"opt": {"lr": group}, "seed": seed}
                options = {"group": f"g{group}", "seed": seed, "config": config}
                add_run(project.tracker, f"r{group}-{seed}", [seed], **options)
    print(f"{GROUPS * SEEDS:,} runs")
    for command in (
        "run list",
        "run list --json",
        "run list --limit 10",
        "stats aggregate --group g7 --metric return",
    ):
        timed(project, f"  {command}", command)


if __name__ == "__main__":
    for part in (long_runs, many_runs):
        with tempfile.TemporaryDirectory() as folder:
            part(Project.create(folder))
