"""What tracking and guards add to each generation of one long, real loop."""

import json
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import rltrack
from rltrack.execution.loops.demo import loop_project

WINDOW = 20
GENERATIONS = max(WINDOW, int(sys.argv[1])) if len(sys.argv) > 1 else 1000
UNLIMITED = "\n\nclass Long(Bandit):\n    max_generations = max_samples = 10**9\n"

with tempfile.TemporaryDirectory() as folder:
    loop_project("bandit", folder)
    with Path(folder, "learner.py").open("a") as learner:
        learner.write(UNLIMITED)
    tracker = rltrack.open(folder)
    tracker.amend_approval("demo", promotions=GENERATIONS, env_steps=10**9)
    spec = json.loads(Path(folder, "loop.json").read_text())
    spec |= {"trainer": "learner.py:Long", "config": {"samples": 64, "rate": 0.005}}
    marks = []
    done = tracker.run_loop(
        spec | {"stop": {"gap_window": None}},
        on_attempt=lambda attempt: marks.append((time.perf_counter(), time.process_time())),
    )
    assert done.promotions == GENERATIONS and done.standing == "current", done.message

spans = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(marks)]
print(f"Medians of {WINDOW} generations. Wall time includes the trainer's own.")
for end in sorted({WINDOW, max(WINDOW, GENERATIONS // 2), GENERATIONS}):
    wall, cpu = (statistics.median(c) * 1000 for c in zip(*spans[end - WINDOW : end], strict=True))
    print(f"up to generation {end:5,}: {wall:4.0f} ms wall, {cpu:4.0f} ms of the controller's CPU")
print(f"mean of all: {statistics.mean(wall for wall, _ in spans) * 1000:.0f} ms wall")
