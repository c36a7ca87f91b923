"""Appending a file of metrics to a run, and reading its series."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, TextIO

from rltrack.metrics.collector import collector_paused
from rltrack.metrics.curves import Piece, by_series, curve, without_abandoned
from rltrack.metrics.header import Origin
from rltrack.metrics.points import Column, Points, SeriesKey
from rltrack.records.notices import progress
from rltrack.records.record import content_id
from rltrack.records.refusals import BadInput, NotFound, Refusal
from rltrack.tracker.files import unreadable
from rltrack.tracker.labels import name_of
from rltrack.tracker.pieces import live_pieces, sealed_pieces
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.run_state import run_state
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, reads

_MAX_KEY_LENGTH = 1024


@dataclass
class Logged(Written):
    """`id` is that of the append's first segment."""

    run: str
    events: int


@dataclass
class Series:
    """By step, then by arrival. `attempt` is the latest that gave it points."""

    metric: str
    tags: dict[str, str]
    axis: str
    attempt: int
    steps: Column
    values: Column
    wall_clock_ms: Column | None

    def to_pandas(self) -> Any:
        """The columns `step` and `value`, and `wall_clock_ms` if there are times."""
        from rltrack.tracker.frames import series_frame

        return series_frame(self)


@dataclass
class RunMetrics:
    run: str
    name: str
    series: list[Series]

    def to_pandas(self) -> Any:
        """A row for each point, with its `metric`, `axis` and tags."""
        from rltrack.tracker.frames import metrics_frame

        return metrics_frame(self.series)

    def write(self, stream: TextIO, form: str) -> None:
        """Every event, as `csv` or as the `ndjson` that `run log` takes."""
        from rltrack.formats import export_text, model

        every = [
            model.Series(s.metric, s.steps, s.values, s.tags, s.axis, s.wall_clock_ms)
            for s in self.series
        ]
        if form == "csv":
            attempts = (each.attempt for each in self.series)
            export_text.write_csv(map(partial(model.RunSeries, self.name), every, attempts), stream)
        else:
            for each in every:
                export_text.write_events(each, stream)


@collector_paused()
def log_file(
    workspace: Workspace, run: Reference, file: Reference | IO[bytes], *, key: str | None = None
) -> Logged:
    """Append NDJSON metrics to a run, all or none. Repeating it under one `key` adds nothing."""
    from rltrack.metrics.events import read_events

    source, size = "standard input" if file == "-" else "the stream", 0
    with contextlib.ExitStack() as stack:
        try:
            if isinstance(file, str | os.PathLike) and file != "-":
                source = os.fspath(file)
                stream: IO[bytes] = stack.enter_context(open(workspace.locate(file), "rb"))
                size = os.fstat(stream.fileno()).st_size
            else:
                stream = sys.stdin.buffer if isinstance(file, str | os.PathLike) else file
            advance = stack.enter_context(progress("Reading metrics", size, shown_from=32 << 20))
            return append(workspace, run, read_events(stream, source, advance), key)
        except OSError as error:
            raise unreadable(source, error) from None


def append(
    workspace: Workspace,
    run: Reference,
    batches: Iterable[tuple[SeriesKey, Points]],
    key: str | None,
) -> Logged:
    """The points are encoded before the lock is taken."""
    from rltrack.metrics.header import parse_header
    from rltrack.metrics.segment import build_segments, header_line
    from rltrack.records.scrub import scrub_key
    from rltrack.tracker.arms import start_arm, unstarted_arm
    from rltrack.tracker.local import writer_token
    from rltrack.tracker.runs import active_state

    if key is not None and not (key.isprintable() and 0 < len(key) <= _MAX_KEY_LENGTH):
        raise BadInput(
            "invalid_key", "the key is empty, too long or not text", "Use a short label."
        )
    key = key and scrub_key(key)

    if workspace.read(lambda view: unstarted_arm(view, os.fspath(run))):
        with workspace.batch():  # A sweep's arm that was trained elsewhere starts with its metrics.
            start_arm(workspace, os.fspath(run))
            return append(workspace, run, batches, key)

    def where(view: View) -> Origin:
        run_id = resolve(view, run, "run")
        # A retry may come after the run has ended, and is still no error.
        is_retry = key and view.facts.keyed_segments(run_id, key)
        state = run_state(view.facts, run_id) if is_retry else active_state(view, run_id)
        writer, nonce = writer_token(view.repository), os.urandom(4).hex()
        return Origin(run_id, state.attempt, writer, view.facts.next_sequence(run_id), nonce, key)

    events = 0

    def counted() -> Iterator[tuple[SeriesKey, Points]]:
        nonlocal events
        for batch in batches:
            events += len(batch[1])
            yield batch

    origin = workspace.read(where)
    parts = list(build_segments(origin, counted()))
    if not parts:
        raise BadInput("empty_metric_stream", "there are no metric lines", "Check the input.")

    def operation(view: View) -> Logged:
        if key and (known := view.facts.keyed_segments(origin.run, key)):
            digests = {parse_header(header_line(part)).digest for part in parts}
            if digests <= {each.header.digest for each in known}:
                return Logged(known[0].id, False, origin.run, events)
            raise Refusal(
                "key_conflict",
                f"the key {key!r} was already used for other metrics of this run",
                "Give each batch a key of its own.",
            )
        if active_state(view, origin.run).attempt != origin.attempt:
            raise Refusal("run_not_active", "the run was resumed meanwhile", "Log them again.")
        for part in parts:
            view.transaction.add_segment(part)
        return Logged(content_id("segment", parts[0]), True, origin.run, events)

    return workspace.write(operation)


def all_pieces(view: View, run: str) -> list[Piece]:
    """As views see a run: live spools and late arrivals included."""
    segments = view.facts.segments(run)
    pieces = [*sealed_pieces(view.facts, segments), *live_pieces(view.facts, view.spools, run)]
    return sorted(pieces, key=lambda piece: piece.attempt)


@reads
def run_metrics(
    view: View, run: Reference, *, metric: str | None = None, attempt: int | None = None
) -> RunMetrics:
    """Every series of a run, unsampled.

    A curve follows the run's resumes; `attempt` gives all that one attempt logged instead.
    """
    run_id = resolve(view, run, "run")
    return RunMetrics(
        run_id, name_of(view.facts, run_id), list(_series(view, run_id, metric, attempt, None))
    )


@reads
def series(
    view: View,
    run: Reference,
    metric: str,
    *,
    tags: Mapping[str, str] | None = None,
    attempt: int | None = None,
) -> Series:
    """One series. Where a metric was logged under several sets of tags, `tags` picks one."""
    found = list(_series(view, resolve(view, run, "run"), metric, attempt, tags))
    found = [each for each in found if not each.tags] or found
    if len(found) > 1:
        listed = ", ".join(f"{each.tags or ''} by {each.axis}".strip() for each in found[:10])
        raise BadInput(
            "ambiguous_reference",
            f"{metric!r} has {len(found)} series: {listed}",
            "Give tags=, or read them all with run_metrics().",
        )
    return found[0]


def _series(
    view: View, run: str, metric: str | None, attempt: int | None, tags: Mapping[str, str] | None
) -> Iterator[Series]:
    state, everything = run_state(view.facts, run), all_pieces(view, run)
    pieces = [
        piece
        for piece in everything
        if metric in (None, piece.key.metric)
        and attempt in (None, piece.attempt)
        and (tags is None or dict(piece.key.tags) == tags)
    ]
    kept = pieces if attempt is not None else without_abandoned(pieces, state.resumes)
    if not kept and (metric is not None or attempt is not None):
        known = sorted({piece.key.metric for piece in everything})
        raise NotFound(
            "not_found",
            f"{state.run.body['name']} has no such series"
            + (" in its curve, as a resume abandoned it" if pieces else ""),
            f"It has {state.attempt} attempt(s), with: {', '.join(known[:20]) or 'no metrics'}.",
            {"metrics": known},
        )
    for key, parts in by_series(kept).items():
        points, latest = curve(parts), parts[-1].attempt
        yield Series(
            key.metric, dict(key.tags), key.axis, latest, points.steps, points.values, points.times
        )
