"""What runs must share before their numbers may stand side by side."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping

from rltrack.metrics.points import SeriesKey
from rltrack.records.record import Record, short
from rltrack.records.refusals import NotFound, Refusal
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.results import as_json
from rltrack.tracker.view import View

_DIFFERENCES_SHOWN = 6


def environment_of(run: Record) -> str:
    return str(run.source("trained_on", "env"))


def require_one_environment(view: View, runs: Iterable[Record], hint: str) -> None:
    """Equated versions count as one."""
    first, *others = runs
    alike = view.checkout.equated(environment_of(first))
    if (other := next((run for run in others if environment_of(run) not in alike), None)) is None:
        return
    from rltrack.tracker.version_diff import diff

    a, b = environment_of(first), environment_of(other)
    found = diff(view, a, b, view.facts.get(b).body)
    changes = [f"{d.path} ({_brief(d.a)} → {_brief(d.b)})" for d in found.differences]
    changes += [file.path for file in found.files]
    sides = (
        f"{name_of(view.facts, run.id)} ran on {label_of(view.facts, env)} ({short(env)})"
        for run, env in ((first, a), (other, b))
    )
    raise Refusal(
        "environment_version_mismatch",
        f"{', but '.join(sides)}; they differ in {some(changes, _DIFFERENCES_SHOWN)}",
        f"{hint} `rltrack env diff {short(a)} {short(b)}` shows the change.",
        {"runs": [first.id, other.id], "environments": [a, b], **as_json(found)},
    )


def require_one_axis(what: str, axes: Mapping[str, Collection[str]]) -> None:
    """`axes` has, for each run's name, those along which it logged."""
    if axes and not set.intersection(*map(set, axes.values())):
        sides = {" and ".join(sorted(each)): name for name, each in axes.items()}
        raise Refusal(
            "axis_mismatch",
            f"{what} is logged by " + ", but by ".join(f"{a} in {n}" for a, n in sides.items()),
            "Give --metric one that they logged along the same axis.",
            {"axes": {name: sorted(each) for name, each in axes.items()}},
        )


def no_such_metric(name: str, metric: str, logged: Iterable[SeriesKey]) -> NotFound:
    known = sorted({series_name(key.metric, dict(key.tags)) for key in logged})
    return NotFound(
        "not_found",
        f"{name} has no metric {metric!r}",
        f"It has: {some(known, 20) or 'no metrics'}.",
        {"metrics": known},
    )


def series_name(metric: str, tags: Mapping[str, str]) -> str:
    return " ".join([metric, *(f"{tag}={value}" for tag, value in tags.items())])


def some(items: Iterable[object], most: int = 10) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 30 else f"{text[:27]}..."
