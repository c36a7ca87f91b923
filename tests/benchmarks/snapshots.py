"""Time capturing a run's code: python tests/benchmarks/snapshots.py [FILES]"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rltrack
from rltrack.tracker.snapshots import capture_code

SPEC = {
    "name": "grid",
    "version": "1",
    "task_suite": ["maze"],
    "reward_specification": "goal",
    "sources": ["rewards.py"],
}


def report(repeats, actions):
    """In turns, so that a busy machine slows each alike."""
    times = {label: [] for label in actions}
    for _ in range(repeats):
        for label, action in actions.items():
            began = time.perf_counter()
            action()
            times[label].append(time.perf_counter() - began)
    for label, taken in times.items():
        print(f"  {label:28} {statistics.median(taken) * 1e3:8.2f} ms")


def measure(root, files):
    def git(*arguments):
        settings = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        command = ["git", *settings, "-c", "gc.auto=0", *arguments]
        subprocess.run(command, cwd=root, check=True, capture_output=True)

    git("init")
    (root / "rewards.py").write_text("goal = 1\n")
    for number in range(files):
        (root / f"part{number // 100}").mkdir(exist_ok=True)
        (root / f"part{number // 100}/{number}.py").write_text(f"value = {number % 100}\n")
    tracker = rltrack.init(root)
    time.sleep(1.1)  # Git reads again any file that is as new as its index.
    git("add", "-A")
    git("commit", "-qm", "Start")
    tracker.register_environment(SPEC)
    repeats = 300 if files < 2000 else 15
    print(f"{files:,} files (medians)")
    report(repeats, {"git status": lambda: git("status"), "capture": lambda: capture_code(tracker)})
    names = map(str, range(10**6))

    def start():
        tracker.create_run(f"run-{next(names)}", env="grid")

    report(repeats, {"create_run, clean": start})
    (root / "part0/0.py").write_text("edited\n")
    report(1, {"create_run, a new edit": start})
    report(repeats, {"create_run, the same edit": start})


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (20, 50_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), count)
