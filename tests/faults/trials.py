"""Every fault at every write step of every kind of transaction, and kills at random moments.

It uses the git on PATH. Set TMPDIR to a tmpfs to spare the disk.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from faults.bench import Bench, preloading
from faults.strikes import FAULTS, Strike, changes, strikes
from faults.workloads import MECHANISMS, WORKLOADS

_FOR_EVERY_WORKLOAD = ("kill-all", "full", "read-only")
_ROWS = {  # Of the table in docs/faults.md.
    "kill-all": "Python and its gits are killed",
    "kill-python": "Python alone is killed",
    "kill-one": "One git is killed, here or at the remote",
    "full": "The disk fills, in the middle of a write",
    "read-only": "The disk turns read-only",
    "cut": "A push or fetch is cut in the middle of a message",
    "clock": "The clock moves back 400 days",
    "moments": "A kill at a random moment",
}
_MOST_PAGES = 256
_DRAWS_PER_MOMENT = 5  # A kill that comes after the end is drawn again.


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the steps, from 0 to 1")
    parser.add_argument("--moments", type=int, default=1000, help="how many random kills")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--faults",
        nargs="+",
        choices=FAULTS,
        help="by default, all for each way of writing, and kills and bad disks for the others",
    )
    parser.add_argument(
        "--real-disk",
        action="store_true",
        help="instead, give each workload a tmpfs with 0, 1, 2... pages free, and a read-only one",
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", default="0")
    return parser.parse_args(arguments)


@functools.cache
def _bench(folder, *, is_mounted=False):
    (world := Path(tempfile.mkdtemp(dir=folder), "world")).mkdir()
    if is_mounted:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", world], check=True)
    return Bench(world.parent)


def try_real_disk(folder, asked, name, moments):
    """Until there is room enough for it to get through, a few times over."""
    bench, counts = _bench(folder, is_mounted=True), Counter()
    counts["steps"] = len(changes(bench.rehearse(name)))
    for free_pages in itertools.chain([None], range(_MOST_PAGES)):
        outcome, failure = bench.trial_on_a_real_disk(free_pages)
        counts.update(["read-only" if free_pages is None else "full", "checked", outcome])
        if failure:
            counts["failures"] += 1
            print(f"FAILED {name}, with {free_pages} pages free: {failure}", flush=True)
        if counts["acknowledged"] == 5:
            break
    print(f"{name}: {_described(counts)}", flush=True)
    return counts


def try_workload(folder, asked, name, moments):
    """Print each failure, and return the counts."""
    rng, bench, counts = random.Random(asked.seed + name), _bench(folder), Counter()

    def attempt(strike, label, delay=None):
        result = bench.trial(strike, delay)
        counts.update({label: result.was_struck, "checked": result.was_checked})
        if result.failure:
            counts["failures"] += 1
            where = f"{strike.event} #{strike.nth}" if delay is None else f"{delay:.3f} s"
            print(f"FAILED {name}, {strike.fault} at {where}: {result.failure}", flush=True)
        return result.was_struck

    trail = bench.rehearse(name)
    counts["steps"] = len(changes(trail))
    faults = asked.faults or (FAULTS if name in MECHANISMS else _FOR_EVERY_WORKLOAD)
    for strike in strikes(trail):
        if strike.fault in faults and rng.random() < asked.share:
            # Timing decides some steps, such as whether a git that is still running is used again.
            counts["missed"] += not (attempt(strike, strike.fault) or attempt(strike, strike.fault))
    for _ in range(moments * _DRAWS_PER_MOMENT):
        if counts["moments"] < moments:
            attempt(Strike(rng.choice(FAULTS[:2])), "moments", rng.uniform(0, bench.seconds))
    print(f"{name}: {_described(counts)}", flush=True)
    return counts


def _described(counts):
    trials = {fault: counts[fault] for fault in _ROWS if counts[fault]}
    return (
        f"{sum(trials.values())} trials ({', '.join(f'{n} {f}' for f, n in trials.items())})"
        f" over {counts['steps']} steps left {counts['checked']} states to check;"
        f" {counts['missed']} steps did not recur; {counts['failures']} failures"
    )


def _figures(counts, workloads, seconds):
    """As docs/faults.md states them."""
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    yield from ("| Fault | Trials |", "|---|---|")
    yield from (f"| {row} | {counts[fault]:,} |" for fault, row in _ROWS.items())
    yield ""
    yield (
        f"That is {sum(counts[fault] for fault in _ROWS):,} trials over {counts['steps']:,} steps"
        f" of {workloads} workloads, with {counts['checked']:,} checks and"
        f" {counts['failures']:,} failures. It takes {seconds / 60:.0f} minutes with git {git}."
    )


def run(folder, asked):
    names, began = asked.workloads, time.monotonic()
    moments = Counter(random.Random(asked.seed).choices(names, k=asked.moments))
    work = functools.partial(try_real_disk if asked.real_disk else try_workload, folder, asked)
    with ProcessPoolExecutor(asked.jobs, multiprocessing.get_context("fork")) as pool:
        counts = sum(pool.map(work, names, map(moments.__getitem__, names)), Counter())
    print(f"In all: {_described(counts)}; {sum(os.times()[:4]) / 60:.1f} CPU minutes\n")
    print(*_figures(counts, len(names), time.monotonic() - began), sep="\n")
    return bool(counts["failures"])


def main(arguments):
    """Start again with the library that strikes, which only a new process can preload."""
    own_mounts = ["unshare", "--map-root-user", "--mount"] * parse(arguments).real_disk
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        command = [*own_mounts, sys.executable, "-m", "faults.trials", folder, *arguments]
        return subprocess.run(command, env=preloading(folder)).returncode


if __name__ == "__main__":
    sys.exit(run(sys.argv[1], parse(sys.argv[2:])))
