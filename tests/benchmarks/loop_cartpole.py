"""The torch learner takes CartPole from a random policy to a held-out return of 450 or more."""

import resource
import sys
import tempfile
import time
from itertools import pairwise

import rltrack
from rltrack.execution.loops.demo import loop_project


def cpu_seconds():
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


for seed in map(int, sys.argv[1:] or "012"):
    with tempfile.TemporaryDirectory() as folder:
        loop_project("torch", folder)
        wall, cpu = time.perf_counter(), cpu_seconds()
        done = rltrack.open(folder).run_loop("loop.json", seed=seed)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    lineage = [each for each in done.attempts if each.outcome in ("root", "promoted")]
    print(
        f"seed {seed}: {lineage[0].held_out_score:.1f} → {done.incumbent.held_out_score:.1f}"
        f" held-out, {done.confirmation.score} confirmed; {done.promotions} promotions in"
        f" {len(done.attempts) - 1} attempts; {done.reason}; {wall:.0f} s wall, {cpu:.0f} s CPU",
        flush=True,
    )
    assert done.incumbent.held_out_score >= 450 and done.promotions >= 3
    assert all(child.parent_sha256 == parent.sha256 for parent, child in pairwise(lineage))
