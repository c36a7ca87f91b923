"""`generation` and `lineage`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, group
from rltrack.cli.listings import listing_options, render_page
from rltrack.cli.text import count, fields, line, paint, state, table, told_apart
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.rules.improvement import Improvement
    from rltrack.tracker.generations import GenerationRegistered
    from rltrack.tracker.lineage import GenerationDetails, GenerationRow, Hop, Lineage
    from rltrack.tracker.listings import LabelledListing
    from rltrack.tracker.promotion import Promoted

_REGISTER = "generation register g1 --parent g0 --checkpoint g1.pt --collection-run collect-1"
_NONE_YET = "No generations yet. Start with `rltrack generation register NAME --checkpoint FILE`."
generation = group("generation", "Generations of a policy, and their promotion.", _REGISTER)


def _render_registered(done: GenerationRegistered) -> Iterator[str]:
    verb = "Registered" if done.created else "Already registered"
    runs = count(len(done.collection_runs), "collection run")
    yield f"{verb} {done.name} as {short(done.id)}, {f'from {runs}' if done.parent else 'a root'}"


@command(generation, "register", _render_registered, _REGISTER, writes=True)
@click.argument("name")
@click.option("--checkpoint", required=True, help="A file, a folder, a name or sha256:HEX.")
@click.option("--parent", help="A root or a promoted generation. Without it, this is a root.")
@click.option(
    "--collection-run",
    "collection_runs",
    multiple=True,
    help="A run in which the parent's weights collected its data. Give it once for each.",
)
@click.option("--env", help="Refuse unless every collection run is on this environment.")
@click.option("--config", type=click.Path(), help="Its training settings: JSON, YAML or TOML.")
def register(tracker: Tracker, name: str, **options: Any) -> GenerationRegistered:
    """Record a root, or a candidate trained from a parent."""
    return tracker.register_generation(name, **options)


def _figures(done: Promoted | GenerationDetails) -> dict[str, Any]:
    if done.improvement is None or done.evidence is None:
        return {}
    scores = {
        "held-out": (done.held_out_score, done.evidence.held_out),
        "parent's": (done.incumbent_score, done.evidence.incumbent),
        "proxy": (done.proxy_score, done.evidence.proxy),
    }
    return {
        **{name: f"{score:.6g} ({_results(ids)})" for name, (score, ids) in scores.items()},
        "gain": _gain(done.improvement),
        "gap": f"{done.gap:+.4g}",
        "left out": done.retracted and f"{_results(done.retracted)}, retracted",
    }


def _results(ids: list[str]) -> str:
    return ", ".join(map(short, ids)) if len(ids) < 4 else count(len(ids), "result")


def _gain(found: Improvement) -> str:
    if found.lower_bound is None:
        return f"{found.gain:+.4g}"
    flat = ", no variance" if found.zero_variance else ""
    return f"{found.gain:+.4g} (≥ {found.lower_bound:+.4g}, {found.rule}, n={found.n}{flat})"


def _render_promoted(done: Promoted) -> Iterator[str]:
    verb = "Promoted" if done.created else "An earlier attempt had already promoted"
    yield f"{verb} {done.name} ({short(done.id)}); {count(done.left, 'promotion')} left."
    others = done.siblings and f"{count(done.siblings, 'other candidate')} of the same parent"
    yield from fields({**_figures(done), "tried": others or None})


@command(
    generation, "promote", _render_promoted, "generation promote g1 --approval q1", writes=True
)
@click.argument("ref")
@click.option("--approval", required=True, help="It fixes the benchmarks, the rule and the budget.")
@click.option("--reason", help="Kept with the promotion.")
def promote(tracker: Tracker, ref: str, approval: str, reason: str | None) -> Promoted:
    """Promote a generation, if all its scores meet the rule."""
    return tracker.promote(ref, approval=approval, reason=reason)


def _role(hop: Hop) -> str:
    if hop.promotion:
        return paint("promoted", "green") if hop.promoted else "was promoted"
    return "candidate" if hop.parent else "root"


def _standing(hop: Hop) -> str:
    return paint(hop.standing, "red") if hop.fault else state(hop.standing)


def _cause(hop: Hop, labels: Mapping[str, str]) -> str | None:
    if hop.fault:
        return hop.fault.message
    return f"it rests on {labels[hop.path[0]]} ({short(hop.path[0])})" if hop.path else None


def _render_details(shown: GenerationDetails) -> Iterator[str]:
    def called(*ids: str | None) -> str:
        return ", ".join(shown.labels[each] for each in ids if each)

    title = paint(shown.name, bold=True)
    yield line(title, f"  {short(shown.id)}  ", _role(shown), "  ", _standing(shown))
    yield from fields(
        {
            "because": _cause(shown, shown.labels),
            "checkpoint": called(shown.checkpoint),
            "parent": called(shown.parent),
            "collected by": called(*shown.collection_runs),
            "environments": called(*shown.environments),
            "config": shown.config,
            "approval": called(shown.approval),
            **_figures(shown),
            "children": called(*shown.children),
        }
    )


@command(generation, "show", _render_details, "generation show g1")
@click.argument("ref")
def show(tracker: Tracker, ref: str) -> GenerationDetails:
    """Show a generation, its evidence and its standing."""
    return tracker.generation(ref)


def _render_list(listing: LabelledListing[GenerationRow]) -> Iterator[str]:
    called = listing.labels
    rows = [
        (
            *(g.name, short(g.id), _role(g), _standing(g), called.get(g.parent or "")),
            *(called[g.checkpoint], g.held_out_score, called.get(g.approval or "")),
        )
        for g in listing
    ]
    headers = ("name", "id", "role", "standing", "parent", "checkpoint", "held-out", "approval")
    return render_page(rows, headers, listing.next, _NONE_YET)


@command(generation, "list", _render_list, "generation list --promoted")
@click.option("--parent", help="Only this generation's children.")
@click.option("--promoted", is_flag=True, help="Only those whose promotion is not void.")
@listing_options
def list_generations(tracker: Tracker, **options: Any) -> LabelledListing[GenerationRow]:
    """List generations, newest first."""
    return tracker.generations(**options)


def _tree(hops: Mapping[str, Hop]) -> Iterator[tuple[str, Hop]]:
    """An only child goes straight below its parent, so a long lineage does not drift sideways."""
    children: dict[str | None, list[Hop]] = {}
    for hop in hops.values():
        is_attached = hop.parent in hops and hop.parent != hop.id
        children.setdefault(hop.parent if is_attached else None, []).append(hop)
    waiting = [("", "", root) for root in reversed(children.get(None, []))]
    while waiting:
        branch, below, hop = waiting.pop()
        yield branch + ("○ " if hop.parent and not hop.promoted else "● "), hop
        # Those that were built on come last, and carry the trunk on.
        onward = sorted(children.get(hop.id, []), key=lambda h: (h.id in children, h.promoted))
        waiting += [(below, below, last) for last in onward[-1:]]
        waiting += [(f"{below}├─", f"{below}│ ", side) for side in reversed(onward[:-1])]


def _render_lineage(shown: Lineage) -> Iterator[str]:
    def cells(branch: str, hop: Hop) -> tuple[Any, ...]:
        gap, delta = (None if n is None else f"{n:+.4g}" for n in (hop.gap, hop.delta))
        gain = _gain(hop.improvement) if hop.improvement else None
        approval = shown.labels.get(hop.approval or "")
        results = hop.evidence and sum(map(len, hop.evidence.values()))
        cited = f"{results} (+{len(hop.retracted)} retracted)" if hop.retracted else results
        scores = (hop.held_out_score, gain, hop.proxy_score, gap, delta, cited)
        return branch + names[hop.id], _role(hop), _standing(hop), *scores, approval

    hops = {hop.id: hop for each in shown.ancestries for hop in each.hops}
    if not hops:
        yield _NONE_YET
        return
    drawn, names = list(_tree(hops)), told_apart({i: hop.name for i, hop in hops.items()})
    figures = ("held-out", "gain", "proxy", "gap", "Δ gap", "results")
    headers = ("generation", "role", "standing", *figures, "approval")
    yield from table((cells(*row) for row in drawn), headers)
    for _, hop in drawn:
        above = hops.get(hop.parent or "")
        is_inherited = above and above is not hop and above.standing == hop.standing
        if not is_inherited and (cause := _cause(hop, shown.labels)):
            yield line(f"{names[hop.id]} is ", _standing(hop), f": {cause}")
    for each in shown.ancestries:
        if each.widening:
            gaps = [f"{hop.gap:+.4g}" for hop in each.hops if hop.gap is not None]
            trend = " → ".join(gaps[-shown.gap_window :])
            yield paint(f"The gap is widening up to {hops[each.head].name}: {trend}", "yellow")


@command(None, "lineage", _render_lineage, "lineage g1")
@click.argument("head", required=False)
@click.option(
    "--gap-window",
    type=int,
    default=3,
    show_default=True,
    help="How many rising gaps in a row count as widening.",
)
@click.option(
    "--whole",
    is_flag=True,
    help="With --json, repeat all shared ancestors under each head, not only the nearest 20.",
)
def lineage(tracker: Tracker, head: str | None, **options: Any) -> Lineage:
    """Show a generation's ancestry, with its evidence."""
    return tracker.lineage(head, **options)
