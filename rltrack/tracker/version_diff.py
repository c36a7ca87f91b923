"""What differs between two versions of an environment or benchmark."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rltrack.records.record import content_id, encode_record, kind_of
from rltrack.rules.differences import Difference, differences
from rltrack.tracker.files import CommitFiles, Files
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.registration import checkouts_version, mutated
from rltrack.tracker.run_state import code_of
from rltrack.tracker.versions import resolve_changed
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

_LARGEST_PATCHED_BYTES = 256 << 10


@dataclass
class FileChange:
    """`patch` is None where either side's text is not to be had here."""

    path: str
    change: str
    patch: str | None


@dataclass
class VersionDiff:
    a: str
    b: str
    differences: list[Difference]
    files: list[FileChange]


@reads
def diff_versions(
    view: View, a: Reference, b: Reference | None = None, *, kind: str | None = None
) -> VersionDiff:
    """Compare two versions, or one with what the checkout has now.

    Where an environment and a benchmark share a name, `kind` says which is meant.
    """
    if b is not None:
        first = resolve(view, a, "env", "benchmark", prefer=lambda each: kind_of(each) == kind)
        second = resolve(view, b, kind_of(first))
        return diff(view, first, second, view.facts.get(second).body)
    first = resolve_changed(view, a, kind)
    if (pinned := checkouts_version(view, [first])) is None:
        raise mutated(view, first)
    kind, body = pinned.body.kind, pinned.body.model_dump()
    return diff(view, first, content_id(kind, encode_record(kind, body, (), None)), body)


def diff(view: View, a: str, b: str, b_body: dict[str, Any]) -> VersionDiff:
    a_body = view.facts.get(a).body
    found = [
        *differences(a_body["spec"], b_body["spec"]),
        *differences(a_body["packages"], b_body["packages"], "packages"),
    ]
    files = []
    for file in differences(a_body["files"], b_body["files"]):
        old, new = _lines(view, a, file.path, file.a), _lines(view, b, file.path, file.b)
        patch = None
        if old is not None and new is not None:
            lines = difflib.unified_diff(old, new, f"a/{file.path}", f"b/{file.path}", lineterm="")
            patch = "\n".join(lines)
        files.append(FileChange(file.path, file.change, patch))
    return VersionDiff(a, b, found, files)


def _lines(view: View, version: str, path: str, digest: str | None) -> list[str] | None:
    """The store holds only digests, so look for the text in the worktree, history and snapshots."""
    if digest is None:
        return []
    objects, places = view.workspace.store.objects, list[Files]([view.checkout.files])
    for declared in view.checkout.declarations(version):
        if (commit := declared.event["commit"]) and objects.has_commit(commit):
            places.append(CommitFiles(view.repository, objects, commit))
    history = view.checkout.past_files(version) if view.facts.has(version) else ()
    searched = chain(places, history, _snapshots(view, version))
    holder = next((files for files in searched if files.digest(path) == digest), None)
    data = holder.read(path) if holder else None
    if data is None or len(data) > _LARGEST_PATCHED_BYTES or b"\0" in data:
        return None
    return data.decode(errors="replace").splitlines()


def _snapshots(view: View, version: str) -> Iterator[CommitFiles]:
    facts, objects = view.facts, view.workspace.store.objects
    # Where a script named the version, the edge is held by an addendum about its run.
    holders = facts.holding_edges_from(version, "trained_on")
    runs = facts.find_many([each.subject for each in holders])
    for snapshot in dict.fromkeys(code_of(facts, run)["snapshot"] for run in runs.values()):
        if snapshot and objects.has_commit(snapshot):
            yield CommitFiles(view.repository, objects, snapshot)
