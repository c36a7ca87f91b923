"""Importing other tools' logs as runs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rltrack.formats.configs import may_be_one
from rltrack.formats.logs import read_logs
from rltrack.formats.model import ImportedRun, Notice
from rltrack.metrics.collector import collector_paused
from rltrack.metrics.header import Origin
from rltrack.metrics.points import Points
from rltrack.metrics.segment import build_segments
from rltrack.records.edges import Edge, about
from rltrack.records.models.imports import RunImport
from rltrack.records.models.runs import Resume
from rltrack.records.notices import notify, progress
from rltrack.records.record import Record, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub
from rltrack.tracker.documents import Document
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.imported_points import Place, growth, points_of, time_span
from rltrack.tracker.labels import name_of
from rltrack.tracker.pieces import sealed_pieces
from rltrack.tracker.references import Reference, candidates
from rltrack.tracker.reported import ReportedView, stored_path
from rltrack.tracker.results import Listing, Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.run_inputs import RunOptions, RunPlan, plan_run, stored_form
from rltrack.tracker.run_state import run_state
from rltrack.tracker.runs import add_run
from rltrack.tracker.sealing import add_finish
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_MAX_NAME = 240  # Leaves room for a suffix.


@dataclass
class ImportRow(Written):
    """`added` counts the points that this import stored: a part of `events` if the log grew."""

    name: str
    status: str
    format: str
    files: list[str]
    reported_env: str | None
    attempts: int
    events: int
    added: int
    notices: list[Notice]


@dataclass
class ImportedRuns(Listing[ImportRow]):
    """`id` is the first row's, and `created` says whether any run is new."""

    id: str = ""
    created: bool = False


class _Log(NamedTuple):
    """All that can be known of a log before the lock is taken."""

    run: ImportedRun
    points: dict[Place, Points]
    source: RunImport
    ended_ms: int | None
    plan: RunPlan
    is_named: bool  # By the user, who would not want a suffix.


@collector_paused()
def import_runs(
    workspace: Workspace,
    paths: Reference | Iterable[Reference],
    *,
    env: Document,
    name: str | None = None,
    group: str | None = None,
    algorithm: str | None = None,
    config: Document | None = None,
    seed: int | None = None,
    base: Reference | None = None,
    split_by: str | None = None,
    step_column: str | None = None,
    exclude: Sequence[str] = (),
    as_new: bool = False,
) -> ImportedRuns:
    """Import the runs in files and folders: all of them, or none.

    A log that the store has adds nothing, and one that has grown adds its new points to its run.
    With `as_new`, a log is the same as an earlier one only under the same name.
    """
    workspace.store.tip()
    options = RunOptions(
        env=env, group=group, algorithm=algorithm, config=config, seed=seed, base=base
    )
    plan = plan_run(workspace, options, own_code=False)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    runs = read_logs(
        [workspace.locate(path) for path in given],
        step_column=step_column,
        split_by=split_by,
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        keep_copies=as_new,
    )
    if seed is not None and len(runs) > 1:
        raise BadInput(
            "invalid_seed",
            f"one seed was given for {len(runs)} runs",
            "Import each with its own --seed, or name the column of seeds with --split-by.",
        )
    files = WorktreeFiles(workspace.repository)
    logs = [_prepared(run, plan, files, name, len(runs) == 1) for run in runs]

    def operation(view: View) -> list[ImportRow]:
        importer, rows = _Importer(view, as_new), []
        with progress("Importing runs", len(logs), shown_from=200) as advance:
            for log in logs:
                rows.append(importer.take(log))
                advance(1)
        return rows

    rows = workspace.write(operation)
    for message in dict.fromkeys(notice.message for row in rows for notice in row.notices):
        notify(message)
    return ImportedRuns(rows, None, rows[0].id, any(row.created for row in rows))


def _prepared(
    run: ImportedRun, plan: RunPlan, files: WorktreeFiles, name: str | None, is_alone: bool
) -> _Log:
    points = points_of(run)
    began_ms, ended_ms = time_span(points)
    own_name = _storable(run.name) or "run"
    is_named = name is not None and is_alone
    source = {
        "digest": run.digest,
        "format": run.format,
        "files": [stored_path(files, path) for path in run.files],
        "asked_name": name if is_named else "-".join(filter(None, [name, own_name]))[:_MAX_NAME],
        "step_column": _storable(run.step_column),
        "began_ms": began_ms,
    }
    found = {
        "config": stored_form(run.config or {}) | plan.fields.get("config", {}),
        "evidence": "reported",
        "reported_env": _storable(scrub(run.environment_id)),
    }
    own_plan = plan._replace(fields={"seed": run.seed} | plan.fields | found)
    return _Log(run, points, RunImport.checked(source), ended_ms, own_plan, is_named)


def _ending(run: ImportedRun) -> tuple[str, str | None]:
    if not run.has_finite_value:
        return "failed", "its log holds no finite value"
    return run.status, None if run.status == "finished" else "its log says so"


def _storable(text: str | None) -> str | None:
    return text and (text.encode(errors="replace").decode().strip()[-_MAX_NAME:] or None)


class _Importer:
    def __init__(self, view: View, as_new: bool) -> None:
        self._view, self._as_new = view, as_new
        # What this command adds is left out: its logs are known to be different runs.
        self._earlier: dict[tuple[str, Any], list[Record]] = defaultdict(list)
        for record in view.facts.of_kind("run_import"):
            for key in ("digest", "asked_name", "began_ms"):
                if record.body[key] is not None and view.facts.has(record.subject):
                    self._earlier[key, record.body[key]].append(record)
        self._taken: set[str] = set()

    def take(self, log: _Log) -> ImportRow:
        notices = list(log.run.notices)
        run, added = self._match(log)
        is_new = run is None
        if run is None:
            run = self._add_run(log)
        else:
            notices += self._check_claims(log, run)
        self._taken.add(run)
        if added:
            self._add_points(log, run, added)
        state, called = run_state(self._view.facts, run), name_of(self._view.facts, run)
        if is_new and called != log.source.asked_name:
            cause = f"another run is named {log.source.asked_name}, so this one is {called}"
            notices.append(Notice("name_taken", cause))
        if is_withdrawn := is_retracted(self._view.facts, run):
            cause = f"{called} was retracted; reinstate it, or import it under another --name"
            notices.append(Notice("run_retracted", cause))
        return ImportRow(
            id=run,
            created=is_new,
            name=called,
            status="retracted" if is_withdrawn else state.status,
            format=log.source.format,
            files=log.source.files,
            reported_env=state.run.body["reported_env"],
            attempts=state.attempt,
            events=sum(map(len, log.points.values())),
            added=sum(map(len, added.values())),
            notices=notices,
        )

    def _match(self, log: _Log) -> tuple[str | None, dict[Place, Points]]:
        """The run that holds this log or its beginning, and the points that it lacks."""
        facts, source = self._view.facts, log.source
        for run in self._runs_with(log, "digest"):
            if self._fits_config(log, run):
                return run, {}
        # Times that agree to the millisecond show one log; without any, its name must do.
        for run in self._runs_with(log, "asked_name" if source.began_ms is None else "began_ms"):
            if source.began_ms is None and not self._fits_config(log, run):
                continue
            added = growth(list(sealed_pieces(facts, facts.segments(run))), log.points)
            if added is not None and not (added and is_retracted(facts, run)):
                return run, added
        return None, log.points

    def _runs_with(self, log: _Log, key: str) -> list[str]:
        """A retracted run stays so, unless its log now comes with other claims: a correction."""
        facts, records = self._view.facts, self._earlier[key, getattr(log.source, key)]
        alike = (
            r for r in records if not self._as_new or r.body["asked_name"] == log.source.asked_name
        )
        runs = dict.fromkeys(
            record.subject for record in alike if record.subject not in self._taken
        )
        standing = [run for run in runs if not is_retracted(facts, run)]
        return standing or [run for run in runs if not self._differing(log, run)]

    def _fits_config(self, log: _Log, run: str) -> bool:
        return may_be_one(self._view.facts.get(run).body["config"], log.plan.fields["config"])

    def _differing(self, log: _Log, run: str) -> list[str]:
        """What the user now says of the run, and did not say before."""
        view, env, record = self._view, log.plan.env, self._view.facts.get(run)
        claims = {k: v for k, v in log.plan.fields.items() if k in ("group", "algorithm", "seed")}
        differing = [key for key, claim in claims.items() if claim not in (None, record.body[key])]
        if log.is_named and run not in view.facts.named(log.source.asked_name):
            differing.append("name")
        if log.plan.weights and record.source("base") is None:
            differing.append("base")
        # By name: a new version of the environment must not make an old log current again.
        if isinstance(env, str):
            names = {view.facts.get(each).body["name"] for each in candidates(view, env, ["env"])}
        else:
            names = {env.body.name} if env else set()
        trained_on = view.facts.get(str(record.source("trained_on", "env")))
        return differing + ["env"] * (trained_on.body["name"] not in names)

    def _check_claims(self, log: _Log, run: str) -> list[Notice]:
        differing, called = self._differing(log, run), name_of(self._view.facts, run)
        cause = (
            f"{log.run.files[0]} is already the run {called} ({short(run)}),"
            f" with another {' and '.join(differing)}"
        )
        if set(differing) - {"name"}:
            raise Refusal(
                "import_conflict",
                cause,
                f"If that was a mistake, run `rltrack retract {short(run)}` and import it again. If"
                " this is another run with the same points, give --as-new and another --name.",
                {"id": run, "fields": differing},
            )
        return [Notice("name_kept", cause)] if differing else []

    def _add_run(self, log: _Log) -> str:
        reported = ReportedView(self._view, log.source.digest, log.source.began_ms)
        return add_run(reported, log.source.asked_name, log.plan, may_rename=not log.is_named).id

    def _add_points(self, log: _Log, run: str, added: dict[Place, Points]) -> None:
        view, digest = self._view, log.source.digest
        reported, state = ReportedView(view, digest, log.ended_ms), run_state(view.facts, run)
        if state.status in ("running", "conflicted") and view.facts.segments(run):
            raise Refusal(
                "import_conflict",
                f"{log.run.files[0]} has grown, but {name_of(view.facts, run)} is {state.status}",
                f"See `rltrack run show {short(run)}`. End that run, or retract one of its ends.",
                {"id": run, "status": state.status},
            )
        last = state.last.id
        for attempt in log.run.attempts[state.attempt :]:
            resume = Resume.checked(
                dict.fromkeys(Resume.model_fields) | {"from_step": attempt.from_step}
            )
            last = reported.add(resume, [about(run), Edge("follows", last)]).id
        by_attempt = defaultdict(list)
        for (number, key), points in added.items():
            by_attempt[number].append((key, points))
        sequence = view.facts.next_sequence(run)
        for number, batches in by_attempt.items():
            # Under a key, two clones' copies of these points count once.
            origin = Origin(run, number, "import", sequence, "", f"{digest[:16]}/{number}")
            for data in build_segments(origin, batches):
                view.transaction.add_segment(data)
        add_finish(reported, run_state(view.facts, run), *_ending(log.run))
        view.add(log.source, [about(run)])
