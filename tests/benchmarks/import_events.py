"""Time `run import` of an event file against TensorBoard's Python reader, and of text exports.

python tests/benchmarks/import_events.py [--points N] [--peer PYTHON_WITH_TENSORBOARD]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from array import array
from pathlib import Path

from rltrack.formats.export import export_series
from rltrack.formats.model import RunSeries, Series

sys.path.insert(0, str(Path(__file__).parents[1]))
from project import RLTRACK, Project

METRICS = 10
PEER = """
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
loaded = EventAccumulator(sys.argv[1], size_guidance={'scalars': 0}).Reload()
print(sum(len(loaded.Scalars(tag)) for tag in loaded.Tags()['scalars']))
"""


def measure(label: str, *command: object) -> tuple[float, str]:
    """The whole process, with its start-up."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    print(f"{label:32} {seconds:6.2f} s {cpu:6.2f} s CPU {usage.ru_maxrss >> 10:5} MiB")
    return seconds, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has tensorboard")
    arguments = parser.parse_args()
    steps, noise = range(arguments.points // METRICS), random.Random(0)
    clocks = array("q", (1_700_000_000_000 + step for step in steps))
    columns = [array("d", (noise.random() for _ in steps)) for _ in range(METRICS)]
    items = [
        RunSeries("run", Series(f"train/metric_{n}", steps, values, wall_clock_ms=clocks))
        for n, values in enumerate(columns)
    ]
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        for form in ("tensorboard", "csv", "ndjson"):
            log, root = Path(scratch, f"log.{form}"), Project.create(Path(scratch, form)).root
            points = export_series(items, log, form)
            command = (RLTRACK, "-C", root, "--json", "run", "import", log, "--env", "grid")
            seconds[form], reply = measure(f"rltrack run import ({form})", *command)
            assert json.loads(reply)["data"]["rows"][0]["added"] == points
        folder = Path(scratch, "log.tensorboard", "run")
        theirs, count = measure("TensorBoard's reader", arguments.peer, "-c", PEER, folder)
        assert int(count) == points
    print(f"{points:,} points: {theirs / seconds['tensorboard']:.1f}x faster than TensorBoard")


if __name__ == "__main__":
    main()
