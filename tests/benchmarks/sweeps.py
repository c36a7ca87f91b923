"""Planning a sweep of 10,000 arms, and its status, from the installed command.

python tests/benchmarks/sweeps.py [--finished]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from project import Project

SWEEP = {
    "env": "grid",
    "algorithm": "ppo",
    "search_space": {name: list(range(10)) for name in ("a", "b", "c", "d")},
    "selection_rule": "max_final:return",
    "command": ["python", "train.py", "{a}", "{b}", "{c}", "{d}"],
}


def timed(project, label, *arguments):
    def cpu():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    began, before = time.perf_counter(), cpu()
    project.installed(*arguments, check=True)
    print(f"{label:36} {time.perf_counter() - began:6.2f} s ({cpu() - before:.2f} s of CPU)")


def finish_every_arm(project):
    from rltrack.metrics.points import Points, as_column, series_key, step_column
    from rltrack.tracker.run_metrics import append

    tracker = project.tracker
    with tracker.batch():
        for row in tracker.sweep_status("big").rows:
            points = Points(step_column([100]), as_column([float(row.arm)]))
            append(tracker, row.name, [(series_key("return"), points)], None)
            tracker.finish_run(row.name)


with tempfile.TemporaryDirectory() as folder:
    project = Project.create(folder)
    project.write("sweep.json", SWEEP)
    timed(project, "plan", "sweep", "plan", "big", "--file", "sweep.json")
    timed(project, "status", "sweep", "status", "big")
    timed(project, "status --json", "sweep", "status", "big", "--json")
    if "--finished" in sys.argv:
        finish_every_arm(project)
        timed(project, "status, all finished, first time", "sweep", "status", "big")
        timed(project, "status, all finished", "sweep", "status", "big")
        timed(project, "status --json, all finished", "sweep", "status", "big", "--json")
