"""Time `lineage` and the listings on a trunk with a side branch at each step.

python tests/benchmarks/forks.py 100 400
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from lineages import Programme
from project import sha

COMMANDS = ("lineage", "lineage --json", "lineage --json --whole", "leaderboard holdout --json")
COMMANDS += ("generation list", "eval list", "eval list --benchmark holdout", "checkpoint list")
SCORES_PER_STEP = 20


def build(root, length):
    programme = Programme.start(root)
    programme.grant(promotions=length)
    for step in range(1, length + 1):
        score, parent = 0.5 + step / length / 4, f"g{step - 1}"
        programme.promoted(f"g{step}", score, score, parent=parent)
        programme.candidate(f"side-{step}", 0.1, parent=f"g{step}")
    with programme.tracker.batch():
        for number in range(length * SCORES_PER_STEP):
            programme.tracker.record_eval(benchmark="holdout", checkpoint=sha(number), score=0.1)
    return programme


if __name__ == "__main__":
    logging.getLogger("rltrack").setLevel(logging.ERROR)
    for length in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            programme = build(Path(scratch), length)
            for command in COMMANDS:
                programme.text(*command.split())  # So that imports are not counted.
                began = time.process_time()
                size = len(programme.text(*command.split()))
                spent = (time.process_time() - began) * 1e3
                print(f"{length:5} heads {spent:7.0f} ms of CPU {size / 1e6:7.2f} MB  {command}")
