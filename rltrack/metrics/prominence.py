"""Which metrics to show when nobody has said."""

from __future__ import annotations

_LIKELY_WANTED = ("return", "reward", "rew_mean", "score", "success", "loss")


def prominence(metric: str) -> tuple[int, int, str]:
    """A sort key: returns and their like first, and the plainest name among them."""
    places = (place for place, word in enumerate(_LIKELY_WANTED) if word in metric.lower())
    return next(places, len(_LIKELY_WANTED)), len(metric), metric
