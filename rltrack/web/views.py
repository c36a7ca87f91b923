"""Each view asks the API, and hands the answers to the template of its name."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from rltrack.records.notices import printable
from rltrack.records.record import kind_of, short
from rltrack.records.refusals import Refusal
from rltrack.rules.staleness import COUNTED_APART
from rltrack.tracker.traces import MOST_RUNS
from rltrack.web.asking import Asked
from rltrack.web.graph_layout import lay_out
from rltrack.web.run_table import run_table

Context = dict[str, Any]
_MOST_DIFFS = 10
_MOST_BOARDS = 10
_DRAWN_AT_FIRST = 8


class _Identified(Protocol):
    id: str


def _chosen(asked: Asked, rows: Sequence[_Identified]) -> str | None:
    return asked.id() or (rows[0].id if rows else None)


def status(asked: Asked) -> Context:
    tracker = asked.tracker
    found, diffs = tracker.status(), {}
    # A report is passed on, and must not carry uncommitted edits with it.
    for changed in found.changed[:_MOST_DIFFS] if asked.is_live else ():
        with contextlib.suppress(Refusal):  # With its spec deleted, there is nothing to compare.
            diffs[changed.id] = tracker.diff_versions(changed.id)
    versions = [*tracker.environments(), *tracker.benchmarks()]
    return {"status": found, "diffs": diffs, "versions": versions, "counted_apart": COUNTED_APART}


def curves(asked: Asked) -> Context:
    wanted = asked.ids("run")
    found = asked.tracker.drawable_runs(wanted, newest=40 if asked.is_live else MOST_RUNS)
    rows = [row for row in found.rows if row.axes or short(row.run.id) in wanted]
    catalogue = {
        "runs": [
            {"id": short(r.run.id), "name": printable(r.run.name), "state": r.run.state}
            | {"axes": list(r.axes.items()), "environments": r.environments}
            for r in rows
        ],
        "metrics": found.metrics,
        "groups": [
            {"name": printable(g.name), "runs": [*map(short, g.runs)]} for g in found.groups
        ],
        "first": [short(row.run.id) for row in rows[:_DRAWN_AT_FIRST]],
    }
    return {"runs": [row.run for row in rows], "catalogue": catalogue}


def graph(asked: Asked) -> Context:
    found = asked.tracker.graph(asked.id("around"))
    return {"graph": found, "drawing": lay_out(found)}


def lineage(asked: Asked) -> Context:
    found = asked.tracker.lineage()
    # The line that got furthest comes first; dead ends follow.
    lines = sorted(found.ancestries, key=lambda line: -sum(hop.promoted for hop in line.hops))
    head = asked.id() or ""
    shown = next((line for line in lines if line.head.startswith(head)), None)
    if head and shown is None:  # It has children, so no line ends in it.
        found = asked.tracker.lineage(head)
        shown = found.ancestries[0]
    return {"lines": lines, "line": shown, "labels": found.labels}


def leaderboards(asked: Asked) -> Context:
    tracker = asked.tracker
    benchmarks = sorted(tracker.benchmarks(), key=lambda each: each.state != "current")
    if (chosen := _chosen(asked, benchmarks)) is None:
        return {"benchmarks": []}

    def board(env: str | None) -> Any:
        try:
            return tracker.leaderboard(chosen, env=env, exclude_contaminated=True)
        except Refusal as refusal:
            return refusal

    whole = board(asked.id("env"))
    is_mixed = isinstance(whole, Refusal) and not asked.id("env")
    mixed = whole.details.get("environments", []) if is_mixed else []
    # In a report, each choice would be a page of its own for every benchmark.
    offered = tracker.environments().rows if asked.is_live else []
    criteria = tracker.benchmark(chosen).spec["pass_criteria"]
    return {
        "benchmarks": benchmarks,
        "pass_marks": {bound: mark for bound, mark in criteria.items() if mark is not None},
        "chosen": chosen,
        "boards": [whole, *map(board, mixed[:_MOST_BOARDS])],
        "further": mixed[_MOST_BOARDS:],
        "envs": sorted(offered, key=lambda e: (e.id not in mixed, e.state != "current")),
    }


def sweeps(asked: Asked) -> Context:
    rows = asked.tracker.records("sweep").rows
    chosen = _chosen(asked, rows)
    return {"sweeps": rows, "sweep": chosen and asked.tracker.sweep_status(chosen)}


def transfers(asked: Asked) -> Context:
    found = asked.tracker.transfers()
    subjects = list({row.run or row.checkpoint: row.state for row in found})
    chosen = asked.id() or next(iter(subjects), None)
    gap = chosen and asked.tracker.transfer_gap(chosen)
    return {"transfers": found, "subjects": subjects, "gap": gap}


def budgets(asked: Asked) -> Context:
    tracker = asked.tracker
    rows = tracker.approvals().rows[::-1]
    page = rows[asked.offset : asked.offset + asked.page_size]
    return {"total": len(rows), "approvals": [tracker.approval(row.id) for row in page]}


def studies(asked: Asked) -> Context:
    tracker = asked.tracker
    rows = tracker.records("study").rows
    if (chosen := _chosen(asked, rows)) is None:
        return {"study": None}
    study = tracker.study_status(chosen)
    approval = study.approval and tracker.approval(study.approval)
    return {"studies": rows, "study": study, "approval": approval}


def record(asked: Asked) -> Context:
    tracker = asked.tracker
    if (reference := asked.id()) is None:
        return {"record": None}
    shown = tracker.show(reference)
    run = tracker.run(shown.id) if kind_of(shown.id) == "run" else None
    try:
        why: Any = tracker.why(shown.id)
    except Refusal as refusal:  # The record itself can still be shown.
        why = refusal
    return {"record": shown, "run": run, "why": why}


MENU: dict[str, Callable[[Asked], Context]] = {
    "status": status,
    "runs": run_table,
    "curves": curves,
    "graph": graph,
    "lineage": lineage,
    "leaderboards": leaderboards,
    "sweeps": sweeps,
    "transfers": transfers,
    "budgets": budgets,
    "studies": studies,
}
VIEWS = MENU | {"record": record}
