"""Whether results still stand: each takes the worst state of anything upstream of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from rltrack.graph.provenance import Paths, Provenance
from rltrack.records.edges import carrying
from rltrack.records.record import kind_of
from rltrack.rules.staleness import WORSENING, State, worst_state
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.trust import Trust
from rltrack.tracker.view import View

Causes = dict[State, set[str]]
_PAGE = 1000


def causes(view: View, among: Iterable[str] | None = None) -> Causes:
    """The versions that are not current and the records that are retracted, mildest first."""
    found: Causes = {state: set() for state in WORSENING}
    found["retracted"] = all_retracted(view.facts)
    if among is None:
        versions = [version.id for version in view.facts.of_kind(*VERSION_KINDS)]
    else:
        versions = [i for i in among if kind_of(i) in VERSION_KINDS and view.facts.has(i)]
    for version in versions:
        if (state := view.checkout.state(version)) != "current":
            found[state].add(version)
    return found


def marks(view: View, known_causes: Causes | None = None) -> dict[str, State]:
    """For listings: the state of everything that is not current, on the index's word."""
    found = known_causes or causes(view)

    def walk() -> dict[str, State]:
        marked: dict[str, State] = {}
        for state, roots in found.items():
            reached = view.facts.reachable(roots, carrying("staleness"), "downstream")
            marked |= dict.fromkeys(reached, state)
        return marked

    return view.facts.derived(("marks", stamp(view, found)), walk)


def marks_among(view: View, found: Causes, ids: Collection[str]) -> Mapping[str, State]:
    """As `marks`, for one page of a listing: it walks only what leads to those records."""
    if len(ids) > _PAGE:
        return marks(view, found)
    return {
        record_id: state
        for state, roots in found.items()
        if roots
        for record_id in view.facts.between(roots, ids, carrying("staleness"))
    }


def stamp(view: View, found: Causes) -> str:
    """All that standing depends on besides the facts: the causes, and whose signatures count."""
    return repr((Trust(view.facts).pinned, [sorted(roots) for roots in found.values()]))


def mark_of(view: View, record_id: str) -> State:
    """For a view of one record, which looks only at what is upstream of it."""
    upstream = view.facts.reachable([record_id], carrying("staleness"), "upstream")
    found = causes(view, upstream)
    # The walk passes through a purged record, but cannot list it.
    purged = [i for i in found["retracted"] if not view.facts.has(i)]
    if purged and record_id in view.facts.reachable(purged, carrying("staleness"), "downstream"):
        return "retracted"
    return worst_state([state for state, ids in found.items() if ids & upstream])


class Standing:
    """For verdicts: the state of some records and of all upstream of them, hashed again."""

    def __init__(self, view: View, ids: Collection[str], *, tolerant: bool = False) -> None:
        if not tolerant:
            Trust(view.facts).require_one_root()
        self.provenance = Provenance(view.facts, ids, "upstream", tolerant=tolerant)
        self._spread: dict[State, Paths] = {
            state: self.provenance.paths(roots)
            for state, roots in reversed(causes(view, self.provenance.reached).items())
        }

    def state(self, record_id: str) -> State:
        return next((s for s, paths in self._spread.items() if record_id in paths), "current")

    def path(self, record_id: str) -> list[str]:
        """From the cause of its state to the record; empty if it is current."""
        state = self.state(record_id)
        return [] if state == "current" else self._spread[state][record_id]


def void_reasons(view: View, ids: Iterable[str]) -> dict[str, str]:
    """Why generations or their promotions are void, which their states alone do not tell."""
    judged = [i for i in ids if kind_of(i) in ("generation", "promotion") and view.facts.has(i)]
    if not judged:
        return {}
    from rltrack.tracker.ancestry import Ancestry

    generations = {i: view.facts.get(i).subject for i in judged}
    present = sorted(filter(view.facts.has, set(generations.values())))
    links = Ancestry(view, present, tolerant=True).links
    reasons = {}
    for record_id, generation in generations.items():
        if not view.facts.has(generation):
            reasons[record_id] = "the store lacks its generation"
        elif fault := links[generation].fault:
            reasons[record_id] = fault.message
    return reasons
