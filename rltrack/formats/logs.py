"""Reading other tools' training logs as runs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rltrack.formats.attempts import split_attempts
from rltrack.formats.configs import config_beside, environment_in
from rltrack.formats.digest import content_digest
from rltrack.formats.discovery import find_logs
from rltrack.formats.grouping import grouped
from rltrack.formats.model import ImportedRun, Notice
from rltrack.formats.parsed import Log
from rltrack.formats.source import ReadOptions, Source
from rltrack.records.documents import plain_object
from rltrack.records.refusals import BadInput

StrPath = str | os.PathLike[str]
_NAMELESS_STEMS = frozenset({"metrics", "progress", "result", "history", "log", "wandb_export"})


def read_logs(
    paths: StrPath | Iterable[StrPath],
    *,
    step_column: str | None = None,
    split_by: str | None = None,
    growing: bool = False,
) -> list[ImportedRun]:
    """The runs in these files and folders, at least one.

    A file given by name must be usable. Inside a folder, one that is not becomes a notice on the
    first run. With `growing`, the files are still being written, and an unfinished last record is
    left for the next call.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    given = [Path(os.path.abspath(path)) for path in listed]
    options = ReadOptions(step_column, split_by, growing)
    logs: list[Log] = []
    folders: dict[Path, Path | None] = {}
    skipped: list[BadInput] = []
    for found in find_logs(given):
        sources = [Source(path, options) for path in found.paths]
        try:
            with_points = [log for log in found.reader(*sources) if log.curves]
            if not with_points and (found.folder is None or sources[0].notices):
                raise _nothing_in(found.paths, sources[0].notices)
        except BadInput as refusal:
            if found.folder is None:
                raise
            skipped.append(refusal)
            continue
        logs += with_points
        folders.update(dict.fromkeys(found.paths, found.folder))
    runs = _distinct(_imported(log, folders[log.files[0]]) for log in grouped(logs))
    if not runs:
        raise skipped[0] if skipped else _nothing_in(given)
    notices = [Notice("file_skipped", f"{refusal.message}. {refusal.hint}") for refusal in skipped]
    if split_by is not None and all(log.label is None for log in logs):
        notices.append(Notice("option_unused", "--split-by applies only to tables"))
    if step_column is not None and all(log.step_column is None for log in logs):
        notices.append(Notice("option_unused", "--step-column applies only to tables"))
    return [_with_notices(runs[0], notices), *runs[1:]]


def _imported(log: Log, folder: Path | None) -> ImportedRun:
    log.notices = list(log.notices)  # Runs of one table share its notices, but not what follows.
    attempts = split_attempts(log)
    config = log.config
    if config is None and (log.owns_home or folder is not None):
        config = config_beside(log)
    return ImportedRun(
        name=log.name or "-".join(filter(None, [*_place_names(log, folder), log.label])) or "run",
        format=log.format,
        digest=content_digest(attempts, log.label),
        files=tuple(log.files),
        attempts=attempts,
        step_column=log.step_column,
        config=plain_object(config, str(log.files[0])) if config else None,
        environment_id=log.environment_id or environment_in(config or {}),
        notices=tuple(log.notices),
    )


def _place_names(log: Log, folder: Path | None) -> list[str]:
    """The folders that lead from the one given to the run, and the file if its name says more."""
    below = folder is not None and folder in log.home.parents
    folders = list(log.home.relative_to(folder).parts) if folder and below else []
    stem = log.files[0].stem
    if log.owns_home or stem.lower() in _NAMELESS_STEMS:
        return folders or [log.home.name]
    return [*folders, stem]


def _distinct(runs: Iterable[ImportedRun]) -> list[ImportedRun]:
    """Each run once, under a name of its own."""
    by_digest: dict[str, ImportedRun] = {}
    names: set[str] = set()
    for run in runs:
        if original := by_digest.get(run.digest):
            cause = f"{run.files[0]}: the same points as {original.files[0]}"
            by_digest[run.digest] = _with_notices(original, [Notice("duplicates_skipped", cause)])
        elif run.attempts:
            name = run.name if run.name not in names else f"{run.name}-{run.digest[:6]}"
            names.add(name)
            by_digest[run.digest] = replace(run, name=name)
    return list(by_digest.values())


def _with_notices(run: ImportedRun, notices: list[Notice]) -> ImportedRun:
    return replace(run, notices=(*run.notices, *notices))


def _nothing_in(paths: list[Path], notices: Iterable[Notice] = ()) -> BadInput:
    cause = f"{', '.join(map(str, paths)) or 'no path was given'}: no metric values found"
    return BadInput(
        "empty_metric_stream",
        "; ".join([cause, *(notice.message for notice in notices)]),
        "Give a training log with steps and numbers, or a folder that holds one.",
    )
