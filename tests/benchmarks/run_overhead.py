"""Time what starting a run adds: python tests/benchmarks/run_overhead.py"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import gymnasium as gym
from project import Project

from rltrack.tracker.receipts import receipt_of, this_machine
from rltrack.tracker.simulators.capture import capture

LINES = 1_000_000


def report(task, action, repeats=1):
    began = time.process_time()
    for _ in range(repeats):
        action()
    print(f"{task:40} {(time.process_time() - began) / repeats * 1e3:9.3f} ms of CPU")


def receipt():
    return receipt_of(this_machine(), 0, "env", [])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(folder)
        tracker, env = project.tracker, gym.make("CartPole-v1")
        vector = gym.make_vec("CartPole-v1", 64, vectorization_mode="sync")
        report("a process's first receipt", receipt)
        report("each later receipt", receipt, 1000)
        report("a process's first environment", lambda: capture(env, folder))
        report("each later environment", lambda: capture(env, folder), 100)
        report("a vector of 64", lambda: capture(vector, folder), 3)
        with tracker.start_run("a", env="grid") as run:
            report("run.log", lambda: run.log({"loss": 0.5}), 100_000)
        project.write(
            "lines", "".join(f'{{"step":{n},"loss":{1 / (n + 1)}}}\n' for n in range(LINES))
        )
        for count in (1, LINES):
            command = ["sh", "-c", f'head -n {count} lines >> "$RLTRACK_METRICS"']
            report(
                f"exec_run of {count:,} lines", lambda c=command: tracker.exec_run(c, env="grid")
            )
