"""A run's identity: its points, and not where or how they were saved."""

from __future__ import annotations

import json

import numpy as np
from blake3 import blake3

from rltrack.formats.model import Attempt


def content_digest(attempts: tuple[Attempt, ...], label: str | None) -> str:
    """`label` keeps apart two runs of one file that happen to have equal curves."""
    digest = blake3(json.dumps(label).encode())
    for attempt in attempts:
        for series in attempt.series:
            values = np.array(series.values, dtype="<f8")
            values[np.isnan(values)] = np.nan  # There are many bit patterns for NaN.
            large = np.flatnonzero(np.isfinite(values) & (np.abs(values) >= 2**53)).tolist()
            exact = [hex(int(series.values[index])) for index in large]
            heading = [attempt.from_step, series.metric, series.axis, series.tags, len(values)]
            digest.update(json.dumps([*heading, exact, series.wall_clock_ms]).encode())
            digest.update(np.asarray(series.steps, dtype="<i8").tobytes() + values.tobytes())
    return digest.hexdigest()
