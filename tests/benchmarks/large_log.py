"""Time and peak memory of `rltrack run log` on a large file: large_log.py [EVENTS]."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from project import RLTRACK, Project


def main(events=10_000_000):
    with tempfile.TemporaryDirectory() as folder:
        project, rng = Project.create(folder), random.Random(0)
        project.tracker.create_run("large", env="grid")
        with open(project.root / "large.ndjson", "w") as file:
            for number in range(events):
                step, metric = divmod(number, 10)
                file.write(f'{{"step":{step},"metric":"m{metric}","value":{rng.gauss(0, 1)}}}\n')
        began = time.perf_counter()
        process = subprocess.Popen(
            [RLTRACK, "-C", folder, "run", "log", "large", "--file", file.name]
        )
        peak_megabytes = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        seconds = time.perf_counter() - began
        assert project.tracker.run("large").events == events
        print(f"{seconds:.1f} s, {events / seconds:,.0f} events/s, {peak_megabytes:.0f} MB at most")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
