"""The code that a run really used."""

from __future__ import annotations

import os
import threading
import weakref
from dataclasses import dataclass, field
from functools import partial

from rltrack.records.edges import about
from rltrack.records.notices import notify
from rltrack.records.scrub import scrub
from rltrack.tracker.edit_watch import Watch, watch
from rltrack.tracker.edits import Edits, read_edits
from rltrack.tracker.files import CommitFiles
from rltrack.tracker.pins import spec_paths, task_files
from rltrack.tracker.run_state import run_state
from rltrack.tracker.snapshot_commits import snapshot_id, write_snapshot
from rltrack.tracker.snapshot_refs import SNAPSHOT_REFS
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_MOST_PATHS_NAMED = 100


@dataclass
class Code:
    edits: Edits | None
    # For each environment, the edits with its pinned files, and their snapshot's id.
    snapshots: dict[str, tuple[Edits, str]] = field(default_factory=dict, compare=False)


UNKNOWN_CODE = Code(None)  # For a run that was trained somewhere else, such as an imported one.


@dataclass
class _Seen:
    code: Code = field(default_factory=lambda: UNKNOWN_CODE)
    watch: Watch | None = None
    misses: int = 0


_seen = threading.local()


def capture_code(workspace: Workspace) -> Code:
    """Call it before taking the lock."""
    known = vars(_seen).setdefault("workspaces", weakref.WeakKeyDictionary())
    seen: _Seen = known.setdefault(workspace, _Seen())
    objects, edits = workspace.store.objects, seen.code.edits
    if (
        seen.watch
        and edits
        and edits.commit == objects.resolve("HEAD")
        and seen.watch.is_unchanged()
    ):
        seen.misses = 1
        return seen.code
    # A watch pays only if it is used, so one that keeps failing is made ever more rarely.
    seen.watch, seen.misses = None, seen.misses + 1
    is_due = seen.misses > 1 and seen.misses.bit_count() == 1
    watching = watch(workspace.repository) if is_due else None
    if (code := Code(read_edits(workspace.repository, objects))) != seen.code:
        seen.code = code
    seen.watch = watching
    return seen.code


def pin_code(view: View, run: str, attempt: int, code: Code) -> None:
    """A clean attempt needs no record: its own event names the commit."""
    from rltrack.records.models.snapshots import Snapshot

    started = run if attempt == 1 else run_state(view.facts, run).last.id
    if code.edits is None:
        view.add(Snapshot(snapshot=None, dirty=None, masked=[], omitted=[]), [about(started)])
        return
    env = str(view.facts.get(run).source("trained_on", "env"))
    if env not in code.snapshots:
        edits = _with_pinned_files(view, code.edits, env)
        code.snapshots[env] = edits, snapshot_id(edits)
    edits, snapshot = code.snapshots[env]
    dirty = snapshot != edits.commit or bool(edits.omitted)
    if dirty or snapshot != view.head:
        masked, omitted = (_named(paths) for paths in (edits.masked, edits.omitted))
        body = Snapshot(snapshot=snapshot, dirty=dirty, masked=masked, omitted=omitted)
        view.add(body, [about(started)])
    view.transaction.before_commit.append(partial(_keep, view.workspace, edits, snapshot))


def _with_pinned_files(view: View, edits: Edits, env: str) -> Edits:
    """Git's status is silent on a source that is ignored or assumed unchanged, or not code."""
    body, objects = view.facts.get(env).body, view.workspace.store.objects
    committed = CommitFiles(view.repository, objects, edits.commit)
    edits = edits.copy()
    tasks = {path for each in task_files(body["spec"]) for path in view.checkout.files.expand(each)}
    pinned = dict.fromkeys(spec_paths(view.checkout.declarations(env))) | body["files"]
    for name, digest in pinned.items():
        path = view.checkout.files.relative(name)
        if not path or name in tasks or path in edits.files or path in edits.omitted:
            continue
        folders = [path[:at] for at, character in enumerate(path) if character == "/"]
        if any(f in edits.submodules or committed.blob_id(f) for f in folders):
            continue  # The submodule's own commit or snapshot holds it.
        blob = committed.blob_id(path)
        if blob is None or (digest and committed.digest(path) != digest):
            edits.take(objects, path, blob)
    edits.leave_out_filtered()
    return edits


def _named(paths: set[str]) -> list[str]:
    first = sorted(paths)[:_MOST_PATHS_NAMED]
    return [scrub(os.fsencode(path).decode(errors="replace")) for path in first]


def _keep(workspace: Workspace, edits: Edits, snapshot: str) -> None:
    """Before the run is recorded, so that no run names code that was never kept."""
    if workspace.store.objects.resolve(SNAPSHOT_REFS + snapshot) == snapshot:
        return
    write_snapshot(edits, snapshot)
    for paths, fate in ((edits.masked, "masks secrets in"), (edits.omitted, "leaves out")):
        if paths:
            notify(f"the snapshot of the run's code {fate} {', '.join(_named(paths)[:10])}")
