"""Looking at generations and their ancestry. A broken graph is shown, not refused."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput
from rltrack.rules.improvement import Improvement
from rltrack.rules.promotion import is_widening
from rltrack.rules.ranking import exact, saturated
from rltrack.tracker.ancestry import Ancestry, Fault, Link, cited_results
from rltrack.tracker.labels import labels
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

_UNREADABLE = ("provenance_unreadable", "lineage_cycle")


@dataclass
class Hop:
    """`promoted` is false again once a promotion is void; `promotion` still names it.

    `standing` is `void`, `unreadable`, or else its state here, such as `current` or `stale`.
    """

    id: str
    name: str
    parent: str | None
    promoted: bool
    gap: float | None
    delta: float | None  # From the gap before it.
    standing: str
    fault: Fault | None
    path: list[str]  # From the cause of its state.
    checkpoint: str
    collection_runs: list[str]
    environments: list[str]
    promotion: str | None
    approval: str | None
    held_out_score: float | None
    proxy_score: float | None
    incumbent_score: float | None
    improvement: Improvement | None
    evidence: Fields | None
    retracted: list[str]  # Results that the promotion left out.


@dataclass
class Line:
    head: str
    widening: bool
    hops: list[Hop]


@dataclass
class Lineage:
    ancestries: list[Line]
    gap_window: int
    labels: dict[str, str]


@dataclass
class GenerationDetails(Hop):
    config: dict[str, Any]
    children: list[str]
    labels: dict[str, str]


@reads
def lineage(view: View, head: Reference | None = None, *, gap_window: int = 3) -> Lineage:
    """Each generation from the root to `head`; without one, to every childless generation."""
    if type(gap_window) is not int or gap_window < 2:
        raise BadInput(
            "invalid_gap_window", f"a trend needs 2 or more gaps, not {gap_window!r}", "Try 3."
        )
    if head is None:
        generations = view.facts.of_kind("generation")
        parents = {g.source("parent") for g in generations if g.source("parent") != g.id}
        heads = [g.id for g in generations if g.id not in parents]
    else:
        heads = [resolve(view, head, "generation")]
    ancestry = Ancestry(view, heads, tolerant=True)
    hops, lines = _hops(ancestry), []
    for each in heads:
        chain = [hops[link.record.id] for link in ancestry.chain(each)]
        gaps = [hop.gap for hop in chain if hop.gap is not None]
        lines.append(Line(each, is_widening(gaps, gap_window), chain))
    return Lineage(lines, gap_window, labels(view.facts, _mentioned(list(hops.values()))))


@reads
def generation(view: View, reference: Reference) -> GenerationDetails:
    """One generation, with its inputs, its promotion's evidence and its standing."""
    found = resolve(view, reference, "generation")
    ancestry = Ancestry(view, [found], tolerant=True)
    hop = _hops(ancestry)[found]
    children = [child.id for child in view.facts.holding_edges_from(found, "parent")]
    return GenerationDetails(
        **vars(hop),
        config=ancestry.generations[found].body["config"],
        children=children,
        labels=labels(view.facts, {*_mentioned([hop]), *children}),
    )


def _hops(ancestry: Ancestry) -> dict[str, Hop]:
    hops: dict[str, Hop] = {}
    last_gap: dict[str | None, float | None] = {}
    for generation_id, link in ancestry.links.items():
        hop = hops[generation_id] = _hop(ancestry, link)
        before = last_gap.get(link.parent)
        if hop.gap is not None and before is not None:
            hop.delta = saturated(exact(hop.gap) - exact(before))
        last_gap[generation_id] = before if hop.gap is None else hop.gap
    return hops


def _hop(ancestry: Ancestry, link: Link) -> Hop:
    record, promotion, figures = link.record, link.promotion, link.figures
    runs, inputs = record.sources("collected"), ancestry.standing.provenance.inputs
    return Hop(
        id=record.id,
        name=ancestry.name(record.id),
        parent=link.parent,
        promoted=link.is_promoted,
        gap=figures.gap if figures else None,
        delta=None,
        standing=_standing(link),
        fault=link.fault,
        path=link.path,
        checkpoint=link.checkpoint,
        collection_runs=runs,
        environments=sorted({i for run in runs for i in inputs(run) if kind_of(i) == "env"}),
        promotion=promotion.id if promotion else None,
        approval=promotion.source("cites", "approval") if promotion else None,
        held_out_score=figures.held_out_score if figures else None,
        proxy_score=figures.proxy_score if figures else None,
        incumbent_score=figures.incumbent_score if figures else None,
        improvement=figures.improvement if figures else None,
        evidence=Fields(cited_results(promotion)) if promotion else None,
        retracted=promotion.body["retracted"] if promotion else [],
    )


def _standing(link: Link) -> str:
    if link.fault is None or (link.fault.code == "retracted" and link.promotion is None):
        return link.state
    return "unreadable" if link.fault.code in _UNREADABLE else "void"


def _mentioned(hops: list[Hop]) -> set[str]:
    ids = (
        (h.id, h.parent, h.checkpoint, h.approval, *h.path[:1], *h.collection_runs, *h.environments)
        for h in hops
    )
    return {each for group in ids for each in group if each}
