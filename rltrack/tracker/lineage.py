"""Looking at generations and their ancestry. A broken graph is shown, not refused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput
from rltrack.rules.improvement import Improvement
from rltrack.rules.promotion import is_widening
from rltrack.rules.ranking import exact, saturated
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.ancestry import Ancestry, Fault, Link, cited_results
from rltrack.tracker.labels import labels
from rltrack.tracker.listings import LabelledListing, page_of, require_state
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

_UNREADABLE = ("provenance_unreadable", "lineage_cycle")
_MOST_REPEATED = 20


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
    omitted: int = 0  # How many ancestors of its first hop only earlier lines list.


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


@dataclass
class GenerationRow(Hop):
    state: State
    stale: bool
    time: str


@reads
def lineage(
    view: View, head: Reference | None = None, *, gap_window: int = 3, whole: bool = True
) -> Lineage:
    """Each generation from the root to `head`; without one, to every childless generation.

    Lines share their hops. For writing them out, `whole=False` repeats in each line only the
    nearest 20 of those that an earlier one has.
    """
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
    for chain, shared in _chains(hops, heads):
        gaps = (hop.gap for hop in reversed(chain) if hop.gap is not None)
        widening = is_widening(list(islice(gaps, min(gap_window, len(chain))))[::-1], gap_window)
        omitted = 0 if whole else max(shared - max(_MOST_REPEATED, gap_window), 0)
        lines.append(Line(chain[-1].id, widening, chain[omitted:] if omitted else chain, omitted))
    return Lineage(lines, gap_window, labels(view.facts, _mentioned(hops.values())))


def _chains(hops: dict[str, Hop], heads: Iterable[str]) -> Iterator[tuple[list[Hop], int]]:
    """From the root, or from where the graph breaks, with how many hops earlier chains have too."""
    listed: dict[str | None, tuple[list[Hop], int]] = {}
    for head in heads:
        own: dict[str, Hop] = {}
        at: str | None = head
        while at in hops and at not in own and at not in listed:
            own[at] = hops[at]
            at = own[at].parent
        earlier, shared = listed.get(at, ([], 0))
        chain = [*earlier[:shared], *reversed(own.values())]
        listed |= {i: (chain, length) for length, i in enumerate(reversed(own), shared + 1)}
        yield chain, shared


@reads
def generations(
    view: View,
    *,
    parent: Reference | None = None,
    promoted: bool = False,
    state: State | None = None,
    retracted: bool = False,
    limit: int | None = 50,
    offset: int = 0,
) -> LabelledListing[GenerationRow]:
    """List generations, newest first. With `promoted`, only those whose promotion is not void."""
    require_state(state)
    if parent is None:
        found = view.facts.of_kind("generation")
    else:
        found = view.facts.holding_edges_from(resolve(view, parent, "generation"), "parent")
    ancestry = Ancestry(view, (each.id for each in found), tolerant=True)
    hidden = () if retracted or state == "retracted" else ancestry.retracted
    links = (ancestry.links[each.id] for each in reversed(found) if each.id not in hidden)
    wanted = (k for k in links if state in (None, k.state) and (k.is_promoted or not promoted))
    (page, following), hops = page_of(wanted, limit, offset), _hops(ancestry)
    rows = [
        GenerationRow(
            **vars(hops[k.record.id]), state=k.state, stale=is_stale(k.state), time=k.record.time
        )
        for k in page
    ]
    return LabelledListing(rows, following, labels(view.facts, _mentioned(rows)))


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


def _mentioned(hops: Iterable[Hop]) -> set[str]:
    ids = (
        (h.id, h.parent, h.checkpoint, h.approval, *h.path[:1], *h.collection_runs, *h.environments)
        for h in hops
    )
    return {each for group in ids for each in group if each}
