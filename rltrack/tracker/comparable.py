"""What runs must share before their numbers may stand side by side."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping

from rltrack.metrics.points import SeriesKey
from rltrack.records.record import Record, short
from rltrack.records.refusals import NotFound, Refusal
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.results import as_json
from rltrack.tracker.run_settings import environments_of, settings_of
from rltrack.tracker.view import View

_DIFFERENCES_SHOWN = 6


def amended(view: View, run: str) -> Record:
    """With the settings that its script gave after it had started."""
    return view.facts.get(run)._replace(body=settings_of(view.facts, run))


def environment_of(view: View, run: Record) -> str:
    """The one that its script named, if that named one."""
    return environments_of(view.facts, run.id)[-1]


def environment_classes(view: View, run: Record) -> dict[str, str]:
    """Its environments, each under a key that equated versions share."""
    return {view.checkout.equated(env)[0]: env for env in environments_of(view.facts, run.id)}


def require_one_environment(view: View, runs: Iterable[Record], hint: str) -> None:
    first, *others = runs
    ours = environment_classes(view, first)
    for other in others:
        if (theirs := environment_classes(view, other)).keys() != ours.keys():
            a, b = (
                next((env for key, env in one.items() if key not in rest), min(one.values()))
                for one, rest in ((ours, theirs), (theirs, ours))
            )
            raise _version_mismatch(view, first, other, a, b, hint)
    logged = {
        run.body["reported_env"]: run.id for run in (first, *others) if run.body["reported_env"]
    }
    if len(logged) > 1:
        raise Refusal(
            "environment_version_mismatch",
            "their imported logs name different environments: "
            + some(f"{env} in {name_of(view.facts, run)}" for env, run in logged.items()),
            hint,
            {"runs": list(logged.values()), "reported": list(logged)},
        )


def _version_mismatch(
    view: View, first: Record, other: Record, a: str, b: str, hint: str
) -> Refusal:
    from rltrack.tracker.version_diff import diff

    found = diff(view, a, b, view.facts.get(b).body)
    changes = [f"{d.path} ({_brief(d.a)} → {_brief(d.b)})" for d in found.differences]
    changes += [file.path for file in found.files]
    sides = (
        f"{name_of(view.facts, run.id)} ran on {label_of(view.facts, env)} ({short(env)})"
        for run, env in ((first, a), (other, b))
    )
    return Refusal(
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
