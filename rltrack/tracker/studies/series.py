"""What a study reads from its runs' sealed series."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.metrics.agreement import agreed
from rltrack.metrics.curves import by_series, without_abandoned
from rltrack.metrics.points import SeriesKey
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.reflection import Component, hacking_risks, reflect
from rltrack.tracker.comparable import series_name
from rltrack.tracker.comparison import Curves
from rltrack.tracker.pieces import sealed_pieces
from rltrack.tracker.references import Reference
from rltrack.tracker.run_state import run_state
from rltrack.tracker.studies.loading import load_study, own_candidate
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Reflection:
    candidate: str
    runs: list[str]
    components: list[Component]
    risks: list[str]


def finished_curves(view: View, run: str) -> Curves:
    """Only what the run's finish lists."""
    state = run_state(view.facts, run)
    listed = set(state.last.body.get("segments", ()))
    segments = [segment for segment in view.facts.segments(run) if segment.id in listed]
    return by_series(without_abandoned(list(sealed_pieces(view.facts, segments)), state.resumes))


def values_of(curves: Curves, key: SeriesKey) -> list[float]:
    return [value for _, value in sorted(agreed(curves.get(key, ())).values.items())]


@reads
def reflect_on_rewards(
    view: View, study: Reference | None = None, *, candidate: Reference | None = None
) -> Reflection:
    """The trend, saturation and domination of each reward component; by default the incumbent's."""
    campaign = load_study(view, study)
    chosen = campaign.incumbent if candidate is None else own_candidate(view, campaign, candidate)
    return reflection_of(view, campaign, chosen)


def reflection_of(view: View, campaign: Campaign, candidate: str) -> Reflection:
    runs: list[str] = []
    for rung in [] if campaign.unwritten else campaign.search_rungs:
        trained = (cell.attempt for cell in campaign.cells(candidate, rung) if cell.attempt)
        runs = [each.run for each in trained if each.run and view.facts.has(each.run)] or runs
    found: dict[str, list[list[float]]] = {}
    for run in runs:
        curves, prefix = finished_curves(view, run), campaign.terms["baseline"]["reward_prefix"]
        for key in curves:
            if key.metric.startswith(prefix) and (values := values_of(curves, key)):
                found.setdefault(series_name(key.metric, dict(key.tags)), []).append(values)
    components = reflect(found)
    return Reflection(campaign.called(candidate), runs, components, hacking_risks(components))
