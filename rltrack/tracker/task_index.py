"""Fingerprinting a version's task files when it is registered, and reading them back."""

from __future__ import annotations

import base64
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltrack.records.edges import about
from rltrack.records.notices import notify
from rltrack.records.record import Record, content_id, encode_record, kind_of
from rltrack.records.refusals import TryAgain
from rltrack.store.facts import Facts
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.local import remember
from rltrack.tracker.pins import task_files
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    from rltrack.formats.task_files import TaskReader
    from rltrack.records.models.versions import Version
    from rltrack.rules.fingerprints import Prints
    from rltrack.rules.overlap import Suite

_PART_BYTES = 2 << 20  # Far below the limit on a note, even as base64.
Entry = dict[str, Any]  # An IndexedFile, as it is stored.


def prepare_task_index(workspace: Workspace, version: Version) -> None:
    """Do the slow part of `record_task_index`. Call it before taking the lock."""
    if any(hasattr(task, "file") for task in version.spec.task_suite):
        body = version.model_dump()
        own_id = content_id(version.kind, encode_record(version.kind, body, (), None))
        if not workspace.read(lambda view: _is_indexed(view.facts, own_id)):
            _read_all(WorktreeFiles(workspace.repository), version.kind, body)


def record_task_index(view: View, version: str, files: WorktreeFiles) -> None:
    """For a version that those files hold. Only fingerprints are stored, never a task."""
    from rltrack.records.models.contamination import Fingerprints, TaskIndex

    body = view.facts.get(version).body
    if not task_files(body["spec"]) or _is_indexed(view.facts, version):
        return
    from rltrack.rules.fingerprints import METHOD

    entries = _read_all(files, kind_of(version), body)
    for entry in entries:
        for key in ("parts", "sentences"):
            entry[key] = [view.add(Fingerprints(data=part)).id for part in entry[key]]
    if view.add(TaskIndex.checked({"method": METHOD, "files": entries}), [about(version)]).created:
        for entry in entries:
            if entry["unread"]:
                notify(f"{entry['path']} cannot be checked for contamination: {entry['unread']}")


def indexed_files(facts: Facts, version: str) -> list[Entry]:
    """A file that one clone could not read counts as read if another could."""
    entries = [each for index in facts.about(version, "task_index") for each in index.body["files"]]
    best: dict[tuple[str, str | None], int] = {}
    for entry in sorted(entries, key=_thoroughness):
        best[entry["path"], entry["field"]] = _thoroughness(entry)
    return [e for e in entries if _thoroughness(e) == best[e["path"], e["field"]]]


def _thoroughness(entry: Entry) -> int:
    return bool(entry["form"]) + _is_complete(entry)


def _is_complete(entry: Entry) -> bool:
    return entry["form"] == "ids" or bool(entry["form"] and entry.get("sentences") is not None)


class Suites:
    """Reads versions' tasks. Versions mostly share their files, so it keeps the last few."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._prints, self._sentences = lru_cache(4)(self._load), lru_cache(4)(self._load_each)

    def of(self, version: Record) -> Suite:
        from rltrack.rules.overlap import Suite, listed_tasks

        spec = version.body["spec"]
        suite = Suite(listed_tasks(spec["task_suite"]))
        if not (patterns := task_files(spec)):
            return suite
        entries = indexed_files(self._facts, version.id)
        if not entries:
            suite.unread[version.id] = f"{patterns[0]} has no fingerprints; register it again"
        for entry in entries:
            suite.digests.add(entry["sha256"])
            if entry["form"]:
                suite.file_forms.add(entry["form"])
                suite.uncut += [] if _is_complete(entry) else [entry["path"]]
            else:
                suite.unread[entry["sha256"]] = f"{entry['path']}: {entry['unread']}"
        if parts := frozenset(part for entry in entries for part in entry["parts"]):
            suite.prints = self._prints(parts)
        suite.sentences = self._sentences(
            frozenset(tuple(entry["sentences"]) for entry in entries if entry.get("sentences"))
        )
        return suite

    def _load(self, parts: frozenset[str]) -> Prints:
        from rltrack.rules.fingerprints import distinct

        return distinct(map(self._part, parts))

    def _load_each(self, files: frozenset[tuple[str, ...]]) -> list[Prints]:
        from rltrack.rules.fingerprints import joined

        return [joined(map(self._part, parts)) for parts in files]

    def _part(self, part: str) -> Prints:
        from rltrack.rules.fingerprints import as_prints

        return as_prints(base64.b64decode(self._facts.get(part).body["data"]))


def task_reader(root: str, path: str, field: str | None) -> TaskReader:
    from rltrack.formats.source import Source
    from rltrack.formats.task_files import TaskReader

    return TaskReader(Source(Path(os.path.join(root, path))), field)


def _is_indexed(facts: Facts, version: str) -> bool:
    entries = indexed_files(facts, version)
    parts = (part for e in entries for part in [*e["parts"], *(e.get("sentences") or ())])
    return bool(entries) and all(map(_is_complete, entries)) and all(map(facts.has, parts))


def _read_all(files: WorktreeFiles, kind: str, body: dict[str, Any]) -> list[Entry]:
    return [
        _read(files, kind, path, body["files"][path], task["field"])
        for task in body["spec"]["task_suite"]
        if isinstance(task, dict) and "file" in task
        for path in files.expand(task["file"])
        if path in body["files"]
    ]


def _read(files: WorktreeFiles, kind: str, path: str, digest: str, field: str | None) -> Entry:
    """Its `parts` and `sentences` hold the fingerprints themselves."""
    from rltrack.formats.task_files import NotComparable
    from rltrack.rules.fingerprints import METHOD
    from rltrack.rules.task_forms import fingerprint_file

    def find() -> Entry:
        reader = task_reader(files.root, path, field)
        form, tasks, sentences = fingerprint_file(reader, is_benchmark=kind == "benchmark")
        if WorktreeFiles(files.repository, files.root).digest(path) != digest:
            raise TryAgain(
                "task_file_changed",
                f"{path} changed while it was being read",
                "Try again once nothing is writing to it.",
            )
        return {"form": form, "parts": _in_parts(tasks), "sentences": _in_parts(sentences)}

    entry = {"path": path, "sha256": digest, "field": field, "unread": None}
    try:
        slot = f"{kind} {path} {field!r}"
        return entry | remember(files.repository, slot, f"{METHOD} {digest}", find)
    except NotComparable as cause:
        return entry | {"form": None, "parts": [], "sentences": [], "unread": str(cause)}


def _in_parts(data: bytes) -> list[str]:
    chunks = (data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
    return [base64.b64encode(chunk).decode() for chunk in chunks]
