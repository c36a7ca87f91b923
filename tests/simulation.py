"""Pairs of equal agents, judged by the rules that promotion uses."""

import random

from rltrack.records.record import Record
from rltrack.rules.improvement import Contest, measure_improvement


def terms(rule, **changed):
    return {"rule": rule, "min_gain": 0.0, "alpha": 0.05, "min_samples": 1} | changed


def results(scores, seeds=None, samples=None):
    return [
        Record("eval-", "eval", {"score": score, "seed": seed, "samples": samples}, (), {})
        for score, seed in zip(scores, seeds or range(len(scores)), strict=True)
    ]


def false_promotions(rule, *, pairs, seeds, episodes=50):
    """Each seed has a difficulty that both agents share, and each score its own noise."""
    generator, spec, promoted = random.Random(0), {"direction": "maximize", "bounds": [0, 1]}, 0
    settings = terms(rule, plan={"seeds": list(range(seeds)), "looks": [seeds]})
    for _ in range(pairs):
        levels = [generator.uniform(0.3, 0.7) for _ in range(seeds)]
        sides = (
            results([generator.gauss(level, 0.05) for level in levels], samples=episodes)
            for _ in range(2)
        )
        promoted += measure_improvement(Contest(settings, spec, *sides)).decision == "sufficient"
    return promoted
