"""Exchanging the store with its remote: on request, and from git's hooks."""

from __future__ import annotations

import random
import re
import time
from dataclasses import dataclass
from itertools import count

from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, NotFound, Refusal, TryAgain
from rltrack.store.git import Repository, contains
from rltrack.store.notes import NOTES_REF, STORE_REF, count_added, fetched_tip
from rltrack.store.outer_push import is_dry_run
from rltrack.store.transport import (
    add_refspec,
    fetch_missing,
    fetch_store,
    push_store,
    remote_name,
    store_remote,
)
from rltrack.tracker.audit import Conflict, conflicts
from rltrack.tracker.hook_setup import wants_hooks
from rltrack.tracker.results import Fields
from rltrack.tracker.snapshot_refs import push_snapshots
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_MOST_LOST_RACES = 100
_MOST_IDLE_REJECTIONS = 8  # While the remote stood still, so no rival explains them.


@dataclass
class Merged:
    """`received` counts notes: records and metric segments. The rest is the merge audit."""

    remote: str | None
    tip: str
    received: int
    conflicts: list[Conflict]
    quarantined: list[Fields]


@dataclass
class Synced(Merged):
    sent: int


def sync(workspace: Workspace, *, push: bool = True) -> Synced:
    """Fetch the remote's store, merge it into this one, and push the union."""
    remote = _required_remote(workspace)
    received = receive(workspace, remote, fetch_store(workspace.repository, remote))
    sent, more = publish(workspace, remote) if push else (0, 0)
    return Synced(**vars(_audited(workspace, remote, received + more)), sent=sent)


def merge_driver(workspace: Workspace, ref: str | None = None, *, fetch: bool = False) -> Merged:
    """Merge a fetched store into this one, and audit the result.

    By default that is the remote's store as git last fetched it.
    """
    repository = workspace.repository
    workspace.require_no_transaction("merge_driver")
    remote = store_remote(repository)
    if ref is not None:
        theirs: str | None = _store_commit(workspace, ref)
    elif remote is None:
        theirs = None
    elif fetch:
        _keep_refspec(repository, remote)
        theirs = fetch_store(repository, remote)
    else:
        theirs = fetched_tip(workspace.store.objects, remote)
    return _audited(workspace, remote, receive(workspace, remote, theirs))


def pre_push(workspace: Workspace, target: str, url: str, updates: str) -> Synced:
    """What `git push` runs. `updates` holds git's lines: local ref and id, remote ref and id."""
    repository, sent, received = workspace.repository, 0, 0
    remote = store_remote(repository)
    if remote is None:
        missing = _no_remote(repository)
        notify(f"the store was not pushed: {missing.message}. {missing.hint}")
    elif (target == remote or url in _push_urls(repository, remote)) and not is_dry_run():
        _keep_refspec(repository, remote)
        # If git is pushing the store itself, it would trip over a push of ours.
        if update := re.search(rf" (\w+) {NOTES_REF} (\w+)$", updates, re.MULTILINE):
            _require_no_loss(workspace, remote, *update.groups())
        else:
            sent, received = publish(workspace, remote)
    return Synced(**vars(_audited(workspace, remote, received)), sent=sent)


def receive(workspace: Workspace, remote: str | None, theirs: str | None) -> int:
    """Merge a fetched tip, and return how many notes were new."""
    store = workspace.store
    ours = store.objects.resolve(STORE_REF)
    # Git runs the hook when it packs refs too, and must not then wait for a writer's lock.
    if theirs is None or (ours and contains(workspace.repository, ours, theirs)):
        return 0
    if remote is not None and store.objects.has_commit(theirs):
        fetch_missing(workspace.repository, remote, theirs, ours)
    merged = store.receive(theirs)
    if merged.erased:
        notify(f"a purge erased {merged.erased:,} of this clone's notes; see `rltrack history`")
    return merged.received


def publish(workspace: Workspace, remote: str) -> tuple[int, int]:
    """Push until the remote has it all. Returns the notes sent, and those that came meanwhile."""
    repository, store = workspace.repository, workspace.store
    received, idle, seen = 0, 0, None
    for attempt in count(1):
        # The merge finishes an interrupted purge, whose content must not leave this clone.
        tip, known = store.merge(store.tip()), fetched_tip(store.objects, remote)
        if push_store(repository, remote, tip):
            break
        time.sleep(random.SystemRandom().uniform(0, 0.02 * min(attempt - 1, 10)))
        theirs = fetch_store(repository, remote)
        received += receive(workspace, remote, theirs)
        idle, seen = idle + 1 if theirs == seen else 0, theirs
        if attempt == _MOST_LOST_RACES or idle == _MOST_IDLE_REJECTIONS:
            raise TryAgain(
                "push_contended",
                f"{remote} turned the store away {attempt} times: its ref is busy or locked",
                f"Try again. If it goes on, look for {NOTES_REF}.lock in the remote.",
            )
    push_snapshots(workspace, remote)
    return count_added(store.objects, known, tip), received


def _require_no_loss(workspace: Workspace, remote: str, ours: str, theirs: str) -> None:
    is_deletion, is_first = not ours.strip("0"), not theirs.strip("0")
    if is_deletion or not (is_first or contains(workspace.repository, ours, theirs)):
        raise Refusal(
            "push_would_lose_records",
            f"this push would {'delete' if is_deletion else 'overwrite'} the store on {remote}",
            "Run `rltrack sync` first, or leave the store out of this push.",
        )


def _audited(workspace: Workspace, remote: str | None, received: int) -> Merged:
    def audit(view: View) -> Merged:
        unreadable = [Fields(note._asdict()) for note in view.facts.quarantined()]
        return Merged(remote, view.facts.tip, received, conflicts(view), unreadable)

    return workspace.read(audit)


def _required_remote(workspace: Workspace) -> str:
    workspace.require_no_transaction("sync")
    repository = workspace.repository
    remote = store_remote(repository)
    if remote is None:
        workspace.store.tip()
        raise _no_remote(repository)
    return remote


def _no_remote(repository: Repository) -> BadInput:
    return BadInput(
        "no_remote",
        f"this clone has no remote named {remote_name(repository)!r} to hold the store",
        "Add it with `git remote add`, or name another with `git config rltrack.remote NAME`.",
    )


def _keep_refspec(repository: Repository, remote: str) -> None:
    """The remote is often added after `init`."""
    if wants_hooks(repository):
        add_refspec(repository, remote)


def _push_urls(repository: Repository, remote: str) -> list[str]:
    listed = repository.git("remote", "get-url", "--push", "--all", "--", remote).stdout
    return listed.decode(errors="replace").splitlines()


def _store_commit(workspace: Workspace, ref: str) -> str:
    """Merging a branch by mistake would publish its whole history with the store."""
    asked = ("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    commit = workspace.repository.git(*asked, check=False).stdout.decode().strip()
    if not commit:
        raise NotFound(
            "not_found", f"{ref!r} names no commit", f"Fetch the other clone's {NOTES_REF} first."
        )
    objects = workspace.store.objects
    if any(name.strip(b"0123456789abcdef") for name in objects.tree(objects.commit(commit)[0])):
        raise BadInput(
            "not_a_store", f"{ref!r} holds files, not notes", f"Name a copy of {NOTES_REF}."
        )
    return commit
