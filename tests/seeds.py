"""Runs with given curves, for the tests of comparisons and statistics."""

import io
import json
from array import array

from rltrack.metrics.header import Origin
from rltrack.metrics.points import Points, SeriesKey
from rltrack.metrics.segment import build_segments
from rltrack.records.edges import Edge, about
from rltrack.records.models.runs import Addendum


def log(tracker, run, values, metric="return", **fields):
    """`values` is a list, logged from step 0, or maps steps to values."""
    points = values.items() if isinstance(values, dict) else enumerate(values)
    lines = (json.dumps({"step": s, "metric": metric, "value": v} | fields) for s, v in points)
    return tracker.log_file(run, io.BytesIO("\n".join(lines).encode()))


def add_run(tracker, name, values, *, status="finished", axis="step", **options):
    run = tracker.create_run(name, **{"env": "grid"} | options).id
    log(tracker, run, values, axis=axis)
    if status != "running":
        tracker.finish_run(run, status=status)
    return run


def add_group(tracker, group, scores, **options):
    """Seed N ends at `scores[N]`, at step 1."""
    with tracker.batch():
        return [
            add_run(tracker, f"{group}-{seed}", [0, score], group=group, seed=seed, **options)
            for seed, score in enumerate(scores)
        ]


def add_segment(tracker, run, writer, step, value):
    """As a merge brings one from another clone."""
    points = Points(array("q", [step]), array("d", [value]))
    (data,) = build_segments(Origin(run, 1, writer, 99, ""), [(SeriesKey("return"), points)])
    return tracker.write(lambda view: view.transaction.add_segment(data))


def amend(tracker, run, env=None, **settings):
    """As a script does that joins `run exec`."""
    body = Addendum.checked(dict.fromkeys(Addendum.model_fields) | {"attempt": 1} | settings)
    edges = [about(run), *([Edge("trained_on", env, run)] if env else [])]
    return tracker.write(lambda view: view.add(body, edges)).id
