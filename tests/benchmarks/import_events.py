"""Time reading an event file, against TensorBoard's Python reader.

python tests/benchmarks/import_events.py [--points N] [--peer PYTHON_WITH_TENSORBOARD]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from rltrack.formats.export import export_series
from rltrack.formats.model import RunSeries, Series

METRICS = 10
TIMED = """
import sys, time
{imports}
start = time.perf_counter()
{load}
print(time.perf_counter() - start, {count})
"""
OURS = TIMED.format(
    imports="from rltrack.formats.logs import read_logs",
    load="(run,) = read_logs(sys.argv[1])",
    count="sum(len(series.steps) for series in run.attempts[0].series)",
)
THEIRS = TIMED.format(
    imports="from tensorboard.backend.event_processing.event_accumulator import EventAccumulator",
    load="loaded = EventAccumulator(sys.argv[1], size_guidance={'scalars': 0}).Reload()",
    count="sum(len(loaded.Scalars(tag)) for tag in loaded.Tags()['scalars'])",
)


def seconds_to_load(python: str, script: str, folder: Path, points: int) -> float:
    seconds, count = subprocess.check_output([python, "-c", script, folder], text=True).split()
    assert int(count) == points, f"read {count} of {points} points"
    return float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has tensorboard")
    arguments = parser.parse_args()
    steps = range(arguments.points // METRICS)
    values = [1 / (1 + step) for step in steps]
    clocks = [1_700_000_000_000 + step for step in steps]
    items = (
        RunSeries("run", Series(f"train/metric_{n}", steps, values, wall_clock_ms=clocks))
        for n in range(METRICS)
    )
    with tempfile.TemporaryDirectory() as scratch:
        points = export_series(items, Path(scratch, "logs"), "tensorboard")
        folder = Path(scratch, "logs", "run")
        ours = seconds_to_load(sys.executable, OURS, folder, points)
        theirs = seconds_to_load(arguments.peer, THEIRS, folder, points)
    print(f"{points:,} points: rltrack {ours:.2f} s, TensorBoard {theirs:.2f} s")
    print(f"{theirs / ours:.1f}x faster")


if __name__ == "__main__":
    main()
