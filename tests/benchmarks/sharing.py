"""What the hooks add to a commit, and what a merge and `status` cost in a large store.

Usage: python tests/benchmarks/sharing.py [RECORDS]
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from team import Team, log

from rltrack.records.models.checkpoints import Checkpoint


def measure(action):
    """Wall and CPU milliseconds."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    before = clocks()
    action()
    return [(end - start) * 1000 for start, end in zip(before, clocks(), strict=True)]


def report(subject, samples):
    wall, cpu = (statistics.median(column) for column in zip(*samples, strict=True))
    print(f"{subject:<58}{wall:8.1f} ms ({cpu:.1f} ms CPU)")


def fill(project, numbers):
    def add(view):
        for number in numbers:
            view.add(Checkpoint(sha256=f"{number:064x}"))

    project.tracker.write(add)


def train(project, runs):
    """Three notes for each: its start, its metrics and its finish."""
    with project.tracker.batch():
        for number in runs:
            run = project.tracker.create_run(f"run-{number}", env="grid", config={"lr": number}).id
            log(project, run, 0, 0.5)
            project.tracker.finish_run(run)


def commits(project):
    def commit(*settings):
        command = ["git", *settings, "commit", "-q", "--allow-empty", "-m", "Change"]
        return measure(lambda: subprocess.run(command, cwd=project.root, check=True))

    pairs = [(commit(), commit("-c", "core.hooksPath=/dev/null")) for _ in range(60)]
    return [[a - b for a, b in zip(*pair, strict=True)] for pair in pairs]


def command(project, *arguments):
    return measure(lambda: project.installed(*arguments, check=True))


def main(records):
    with tempfile.TemporaryDirectory() as folder:
        team = Team(Path(folder))
        ours, theirs = team.first, team.clone("theirs")
        report("hooks add to a commit", commits(ours))
        theirs.git("config", "core.hooksPath", "own-hooks")
        theirs.tracker.install_hooks()
        report("hooks add to a commit, under core.hooksPath", commits(theirs))
        report("status, new store", [command(ours, "status") for _ in range(5)])
        fill(ours, range(records))
        report(f"status, {records:,} unpushed", [command(ours, "status") for _ in range(5)])
        ours.tracker.sync()
        report(f"first sync of {records:,} records", [command(theirs, "sync")])
        merges = []
        for start in range(records, records + 6000, 2000):
            train(theirs, range(start, start + 334))
            fill(ours, range(start + 1000, start + 1010))
            theirs.tracker.sync()
            ours.git("-c", "core.hooksPath=/dev/null", "fetch", "-q")
            merges.append(command(ours, "merge-driver"))
            ours.tracker.sync()
        report(f"merge-driver, 1,002 new notes into {records:,}", merges)
        report(f"status, {records:,} records", [command(ours, "status") for _ in range(5)])
        report("verify", [command(ours, "verify")])
        ours.tracker.create_run("leaky", env="grid")
        report("purge", [command(ours, "purge", "leaky")])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
