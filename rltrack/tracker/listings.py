"""Listing scores and checkpoints, a page at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, get_args

from rltrack.records.record import Record
from rltrack.records.refusals import BadInput
from rltrack.rules.ranking import passes
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.checkpoints import makers
from rltrack.tracker.labels import labels
from rltrack.tracker.references import Reference, candidates, resolve
from rltrack.tracker.results import Listing, Row
from rltrack.tracker.scores import benchmark_of, results_among
from rltrack.tracker.standing import causes, marks, marks_among
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

Item = TypeVar("Item")


@dataclass
class LabelledListing(Listing[Row]):
    labels: dict[str, str] = field(default_factory=dict)  # For each id in the rows.


@dataclass
class EvalRow:
    id: str
    benchmark: str
    checkpoint: str
    run: str | None
    score: float
    passed: bool | None
    seed: int | None
    samples: int | None
    evidence: str
    state: State
    stale: bool
    time: str


@dataclass
class CheckpointRow:
    """For weights that were recorded several times, `location`, `step` and `time` are the last."""

    id: str
    name: str
    sha256: str
    location: str | None
    step: int | None
    made_by: list[str]  # Runs, generations or other checkpoints. Empty for external weights.
    state: State
    stale: bool
    time: str


@reads
def evals(
    view: View,
    *,
    benchmark: Reference | None = None,
    checkpoint: Reference | None = None,
    run: Reference | None = None,
    state: State | None = None,
    retracted: bool = False,
    limit: int | None = 50,
    offset: int = 0,
) -> LabelledListing[EvalRow]:
    """List every single score, newest first. A benchmark's name covers all its versions."""
    found = ((each.id, each) for each in _results(view, benchmark, checkpoint, run))
    page, states, following = _marked_page(view, found, state, retracted, limit, offset)
    benchmarks = view.facts.find_many(set(map(benchmark_of, page)))
    rows = []
    for each in page:
        body, version = each.body, benchmarks.get(benchmark_of(each))
        criteria = version and version.body["spec"]["pass_criteria"]
        rows.append(
            EvalRow(
                id=each.id,
                benchmark=benchmark_of(each),
                checkpoint=str(each.source("measured", "checkpoint")),
                run=each.source("measured", "run"),
                score=body["score"],
                passed=passes(body["score"], criteria) if criteria else None,
                seed=body["seed"],
                samples=body["samples"],
                evidence=body["evidence"],
                state=states[each.id],
                stale=is_stale(states[each.id]),
                time=each.time,
            )
        )
    called = labels(view.facts, (i for each in page for i in each.sources("measured")))
    return LabelledListing(rows, following, called)


def _results(
    view: View, benchmark: Reference | None, checkpoint: Reference | None, run: Reference | None
) -> Iterable[Record]:
    facts = view.facts
    found: list[Record] | None = None
    if run is not None:
        # A result names no run if its weights had no known maker then, or several.
        maker = resolve(view, run, "run")
        sources = [maker, *(save.subject for save in _saves_by(view, maker))]
        found = _results_of(view, sources)
        found = [each for each in found if each.source("measured", "run") in (maker, None)]
    if checkpoint is not None:
        scored = _results_of(view, candidates(view, checkpoint, ["checkpoint"]))
        ids = {each.id for each in (scored if found is None else found)}
        found = [each for each in scored if each.id in ids]
    if benchmark is not None:
        named = candidates(view, benchmark, ["benchmark"])
        versions = {alike for version in named for alike in view.checkout.equated(version)}
        found = results_among(facts, versions) if found is None else found
        found = [each for each in found if benchmark_of(each) in versions]
    if found is None:
        return facts.newest("eval")
    return sorted(found, key=lambda each: (each.time, each.id), reverse=True)


def _results_of(view: View, sources: Iterable[str]) -> list[Record]:
    held = (each for i in sources for each in view.facts.holding_edges_from(i, "measured"))
    return list({each.id: each for each in held if each.kind == "eval"}.values())


@reads
def checkpoints(
    view: View,
    *,
    run: Reference | None = None,
    state: State | None = None,
    retracted: bool = False,
    limit: int | None = 50,
    offset: int = 0,
) -> LabelledListing[CheckpointRow]:
    """List checkpoints, the last recorded first."""
    facts = view.facts
    saves = facts.newest("save") if run is None else _saves_by(view, resolve(view, run, "run"))
    found = ((save.subject, save) for save in saves)
    page, states, following = _marked_page(view, found, state, retracted, limit, offset)
    weights = facts.get_many([save.subject for save in page])
    made_by = {i: makers(view, i) for i in weights}
    called = labels(facts, [*weights, *(i for ids in made_by.values() for i in ids)])
    rows = [
        CheckpointRow(
            id=save.subject,
            name=called[save.subject],
            sha256=weights[save.subject].body["sha256"],
            location=_last_given(view, save, "location"),
            step=_last_given(view, save, "step"),
            made_by=made_by[save.subject],
            state=states[save.subject],
            stale=is_stale(states[save.subject]),
            time=save.time,
        )
        for save in page
    ]
    return LabelledListing(rows, following, called)


def _saves_by(view: View, run: str) -> list[Record]:
    """Newest first."""
    return [s for s in reversed(view.facts.holding_edges_from(run, "produced")) if s.kind == "save"]


def _last_given(view: View, save: Record, key: str) -> Any:
    """Registering a generation saves its weights again, but without a step."""
    saves = [save] if save.body[key] is not None else view.facts.about(save.subject, "save")
    return next((each.body[key] for each in reversed(saves) if each.body[key] is not None), None)


def _marked_page(
    view: View,
    found: Iterable[tuple[str, Record]],
    state: State | None,
    with_retracted: bool,
    limit: int | None,
    offset: int,
) -> tuple[list[Record], Mapping[str, State], int | None]:
    """Of the first record given for each id: a page, the ids' states, and the next offset."""
    require_state(state)
    known = causes(view)
    marked = marks(view, known) if state else {}
    left_out = set() if with_retracted or state == "retracted" else set(known["retracted"])

    def is_wanted(record_id: str) -> bool:
        is_new = record_id not in left_out
        left_out.add(record_id)
        return is_new and state in (None, marked.get(record_id, "current"))

    page, following = page_of((pair for pair in found if is_wanted(pair[0])), limit, offset)
    records = dict(page)
    among = marked if state else marks_among(view, known, records)
    return list(records.values()), {i: among.get(i, "current") for i in records}, following


def page_of(items: Iterable[Item], limit: int | None, offset: int) -> tuple[list[Item], int | None]:
    """With the offset of the next page, if there is one."""
    if offset < 0 or (limit or 0) < 0:
        raise BadInput("invalid_limit", "a limit or offset is negative", "Count from 0.")
    page = list(islice(items, offset, None if limit is None else offset + limit + 1))
    return (page, None) if limit is None or len(page) <= limit else (page[:limit], offset + limit)


def require_state(state: State | None) -> None:
    if state not in (None, *get_args(State)):
        raise BadInput(
            "invalid_value", f"{state!r:.60} is no state", f"Give {', '.join(get_args(State))}."
        )
