"""What a change would cost, what it did cost, and what a result rests on."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from rltrack.graph.provenance import Paths, Provenance, dependants
from rltrack.metrics.collector import collector_paused
from rltrack.records.record import kind_of
from rltrack.records.refusals import Refusal
from rltrack.rules.staleness import WORSENING, State
from rltrack.store.transaction import Transaction
from rltrack.tracker.audit import Conflict, conflicts
from rltrack.tracker.checkout import Comparison
from rltrack.tracker.labels import label_of, labels, name_of, names, names_and_labels, version_of
from rltrack.tracker.local import remember
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.references import Reference, candidates, repository_paths, resolve
from rltrack.tracker.replacements import Replacements
from rltrack.tracker.results import Fields, as_json
from rltrack.tracker.standing import Causes, Standing, causes, marks, stamp, void_reasons
from rltrack.tracker.unpushed import Unpushed, unpushed
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass(slots=True)
class Affected:
    """`path` holds the ids from the cause to the result."""

    id: str
    kind: str
    name: str
    path: list[str]


@dataclass
class Invalidation:
    roots: list[str]
    invalidated: list[Affected]
    labels: dict[str, str]  # For each id on a path.


@dataclass
class Changed:
    id: str
    kind: str
    name: str
    version: str
    files: list[str]
    cosmetic: bool  # Only comments or formatting differ.
    spec_missing: bool  # Its spec file was deleted, or moved.


@dataclass
class Status:
    changed: list[Changed]
    stale: list[Affected]
    unverifiable: list[Changed]
    counts: Fields  # Of the results in each state other than current.
    quarantined: list[Fields]
    conflicts: list[Conflict]
    unpushed: Unpushed | None
    labels: dict[str, str]


@dataclass
class Input(Affected):
    state: State
    void: str | None  # Why, for a generation or promotion that is.


@dataclass
class Why:
    id: str
    kind: str
    name: str
    state: State
    void: str | None  # Why a generation or promotion is void.
    path: list[str]  # From the cause of its state; empty if it is current.
    files: list[str]  # What changed in that cause.
    upstream: list[Input]
    labels: dict[str, str]


@reads
def invalidate(view: View, reference: Reference) -> Invalidation:
    """List all that depends on an environment, benchmark, run, checkpoint or file. Writes nothing.

    A name covers every version of that name.
    """
    roots = _roots(view, reference)
    return view.facts.derived(("invalidate", *sorted(roots)), lambda: _invalidation(view, roots))


@collector_paused()
def _invalidation(view: View, roots: set[str]) -> Invalidation:
    reached = dependants(view.facts, roots)
    called, labelled = names_and_labels(view.facts, reached)
    results = _affected(reached.of(called.keys() - roots), called)
    return Invalidation(sorted(roots), results, labelled)


def _roots(view: View, reference: Reference) -> set[str]:
    text = os.fspath(reference)
    found = [] if view.facts.named(text) or ":" in text else _pinning(view, text)
    if not found:
        found = candidates(view, reference)
        if {kind_of(record_id) for record_id in found} not in ({"env"}, {"benchmark"}):
            found = [resolve(view, reference)]
    if kind_of(found[0]) in VERSION_KINDS:
        return {alike for version in found for alike in view.checkout.equated(version)}
    if view.facts.get(found[0]).subject != found[0]:  # An event about another record.
        raise Refusal(
            "wrong_invalidation_root",
            f"nothing can depend on a record of kind {kind_of(found[0])}",
            "Name an environment, benchmark, run, checkpoint or file.",
        )
    return set(found)


def _pinning(view: View, path: str) -> list[str]:
    """The versions that pin a file or anything in a folder, or whose spec is there."""
    paths = repository_paths(view, path)
    folders = tuple(f"{each}/".removeprefix("./") for each in paths)
    found = []
    for version in view.facts.of_kind(*VERSION_KINDS):
        specs = [declared.body["path"] for declared in view.checkout.declarations(version.id)]
        pinned = filter(None, [*version.body["files"], *specs])
        if any(each in paths or each.startswith(folders) for each in pinned):
            found.append(version.id)
    return found


def affected(view: View, paths: Paths, ids: Collection[str]) -> list[Affected]:
    """Nearest first, then by kind, name and id."""
    return _affected(paths.of(set(ids)), names(view.facts, ids))


def _affected(paths: Mapping[str, list[str]], called: Mapping[str, str]) -> list[Affected]:
    found = [Affected(i, kind_of(i), called[i], paths[i]) for i in sorted(paths)]
    # Stable sorts on plain keys take half as long as one on tuples.
    for key in (attrgetter("name"), attrgetter("kind"), lambda result: len(result.path)):
        found.sort(key=key)
    return found


@reads
def status(view: View, *, check: bool = False) -> Status:
    """Say what changed in this checkout, and which results that made stale.

    With `check`, refuse (`stale_results`) if there are any.
    """
    found = causes(view)
    stale, in_use, counts, called = _fallout(view, found)
    changed = [v for v in found["stale"] if v in in_use or not _is_replaced(view, v)]
    report = Status(
        described(view, changed, view.checkout),
        stale,
        described(view, found["unverifiable"], view.checkout),
        Fields(counts),
        [Fields(note._asdict()) for note in view.facts.quarantined()],
        conflicts(view),
        unpushed(view),
        called,
    )
    if check and stale:
        culprits = ", ".join(label_of(view.facts, c.id) for c in report.changed if c.id in in_use)
        raise Refusal(
            "stale_results",
            f"{len(stale)} stale result{'s' * (len(stale) > 1)}, since {culprits} changed",
            "Undo the change, run `rltrack refresh`, or accept it with `rltrack env retire` or"
            " `rltrack env equate`.",
            as_json(report),
        )
    return report


class _Fallout(NamedTuple):
    stale: list[Affected]
    in_use: set[str]  # The stale versions that those rest on.
    counts: dict[str, int]
    labels: dict[str, str]


def _fallout(view: View, found: Causes) -> _Fallout:
    key = stamp(view, found)
    if found["stale"]:
        return view.facts.derived(("fallout", key), lambda: _stale_fallout(view, found))

    def count() -> dict[str, int]:
        return _counts(marks(view, found), 0)

    if isinstance(view.facts, Transaction) or not any(found.values()):
        return _Fallout([], set(), count(), {})
    # A project's retired past may be most of its store, and would be walked only to be counted.
    counts = remember(view.repository, "counts", f"{view.facts.tip} {key}", count)
    return _Fallout([], set(), counts, {})


def _stale_fallout(view: View, found: Causes) -> _Fallout:
    graph = Provenance(view.facts, found["stale"], "downstream")
    marked = marks(view, found)
    # What is retracted, or rests on something that is, has been dealt with.
    dealt_with = found["stale"] | found["retracted"]
    results = [i for i in graph.reached if i not in dealt_with and marked.get(i) != "retracted"]
    replaced = Replacements(view, marked).among(results)
    results = [i for i in results if i not in replaced]
    stale = affected(view, graph.reached, results)
    in_use = {result.path[0] for result in stale}
    if in_use != found["stale"]:  # A result may rest on more than its shortest path shows.
        in_use = found["stale"].intersection(graph.paths(results, "upstream"))
    called = labels(view.facts, {step for result in stale for step in result.path})
    return _Fallout(stale, in_use, _counts(marked, len(replaced)), called)


def _counts(marked: Mapping[str, State], replaced: int) -> dict[str, int]:
    counts = Counter(state for i, state in marked.items() if kind_of(i) not in VERSION_KINDS)
    counts["stale"] -= replaced
    return {state: counts[state] for state in WORSENING} | {"replaced": replaced}


def _is_replaced(view: View, version: str) -> bool:
    namesakes = view.facts.named(name_of(view.facts, version))
    return any(kind_of(i) == kind_of(version) and not view.checkout.drift(i) for i in namesakes)


def described(view: View, versions: Collection[str], against: Comparison[Any]) -> list[Changed]:
    found = [
        Changed(
            version.id,
            version.kind,
            name_of(view.facts, version.id),
            version_of(version),
            [pin.what for pin in against.drift(version.id)],
            against.is_cosmetic(version.id),
            against.lacks_spec_file(version.id),
        )
        for version in view.facts.get_many(versions).values()
    ]
    return sorted(found, key=lambda changed: (changed.name, changed.id))


@reads
def why(view: View, reference: Reference) -> Why:
    """List everything upstream of a record, and say whether it still stands."""
    subject = resolve(view, reference)
    standing = Standing(view, [subject])
    reached = standing.provenance.reached
    void = void_reasons(view, reached)
    upstream = [
        Input(a.id, a.kind, a.name, a.path[::-1], standing.state(a.id), void.get(a.id))
        for a in affected(view, reached, reached.keys() - {subject})
    ]
    path = standing.path(subject)
    has_pins = bool(path) and kind_of(path[0]) in VERSION_KINDS and view.facts.has(path[0])
    drift = view.checkout.drift(path[0]) if has_pins else []
    return Why(
        subject,
        kind_of(subject),
        name_of(view.facts, subject),
        standing.state(subject),
        void.get(subject),
        path,
        [pin.what for pin in drift],
        upstream,
        labels(view.facts, reached),
    )
