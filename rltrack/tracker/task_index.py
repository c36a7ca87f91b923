"""Fingerprinting a version's task files when it is registered, and reading them back."""

from __future__ import annotations

import base64
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltrack.records.edges import about
from rltrack.records.notices import notify
from rltrack.records.record import Record, content_id, encode_record
from rltrack.records.refusals import TryAgain
from rltrack.store.facts import Facts
from rltrack.store.git import Repository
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
            _read_all(WorktreeFiles(workspace.repository), body)


def record_task_index(view: View, version: str) -> None:
    """For a version that the worktree holds. Only fingerprints are stored, never a task."""
    from rltrack.records.models.contamination import Fingerprints, TaskIndex

    body = view.facts.get(version).body
    if not task_files(body["spec"]) or _is_indexed(view.facts, version):
        return
    from rltrack.rules.fingerprints import METHOD

    entries = _read_all(view.checkout.files, body)
    for entry in entries:
        entry["parts"] = [view.add(Fingerprints(data=part)).id for part in entry["parts"]]
    if view.add(TaskIndex.checked({"method": METHOD, "files": entries}), [about(version)]).created:
        for entry in entries:
            if entry["unread"]:
                notify(f"{entry['path']} cannot be checked for contamination: {entry['unread']}")


def indexed_files(facts: Facts, version: str) -> list[Entry]:
    """A file that one clone could not read counts as read if another could."""
    entries = [each for index in facts.about(version, "task_index") for each in index.body["files"]]
    read = {(entry["path"], entry["field"]) for entry in entries if entry["form"]}
    return [e for e in entries if e["form"] or (e["path"], e["field"]) not in read]


class Suites:
    """Reads versions' tasks. Versions mostly share their files, so it keeps the last few."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._prints = facts, lru_cache(4)(self._load)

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
            else:
                suite.unread[entry["sha256"]] = f"{entry['path']}: {entry['unread']}"
        if parts := frozenset(part for entry in entries for part in entry["parts"]):
            suite.prints = self._prints(parts)
        return suite

    def _load(self, parts: frozenset[str]) -> Prints:
        from rltrack.rules.fingerprints import as_prints, distinct

        encoded = (self._facts.get(part).body["data"] for part in parts)
        return distinct(as_prints(base64.b64decode(data)) for data in encoded)


def task_reader(repository: Repository, path: str, field: str | None) -> TaskReader:
    from rltrack.formats.source import Source
    from rltrack.formats.task_files import TaskReader

    return TaskReader(Source(Path(os.path.join(repository.root, path))), field)


def _is_indexed(facts: Facts, version: str) -> bool:
    entries = indexed_files(facts, version)
    return bool(entries) and all(e["form"] and all(map(facts.has, e["parts"])) for e in entries)


def _read_all(files: WorktreeFiles, body: dict[str, Any]) -> list[Entry]:
    return [
        _read(files.repository, path, body["files"][path], task["field"])
        for task in body["spec"]["task_suite"]
        if isinstance(task, dict) and "file" in task
        for path in files.expand(task["file"])
        if path in body["files"]
    ]


def _read(repository: Repository, path: str, digest: str, field: str | None) -> Entry:
    """Its `parts` hold the fingerprints themselves."""
    from rltrack.formats.task_files import NotComparable
    from rltrack.rules.fingerprints import METHOD, fingerprint_file

    def find() -> Entry:
        form, data = fingerprint_file(task_reader(repository, path, field))
        if WorktreeFiles(repository).digest(path) != digest:
            raise TryAgain(
                "task_file_changed",
                f"{path} changed while it was being read",
                "Try again once nothing is writing to it.",
            )
        chunks = (data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
        return {"form": form, "parts": [base64.b64encode(chunk).decode() for chunk in chunks]}

    entry = {"path": path, "sha256": digest, "field": field, "unread": None}
    try:
        return entry | remember(repository, f"tasks {path} {field!r}", f"{METHOD} {digest}", find)
    except NotComparable as cause:
        return entry | {"form": None, "parts": [], "unread": str(cause)}
