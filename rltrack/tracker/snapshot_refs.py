"""The refs that keep snapshots alive, and sharing them where a clone has switched that on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.records.refusals import TryAgain
from rltrack.records.scrub import scrub
from rltrack.store.git import NO_HOOKS, Repository

if TYPE_CHECKING:
    from rltrack.tracker.workspace import Workspace

# One ref per snapshot, named by its commit, so that clones never contend for one.
SNAPSHOT_REFS = "refs/rltrack/snapshots/"


def snapshots_shared(repository: Repository) -> bool:
    """Each clone decides: a tracked file would let a teammate publish your uncommitted work."""
    setting = repository.config.get("rltrack.sharesnapshots", "false")
    return setting.lower() in ("true", "yes", "on", "1")


def push_snapshots(workspace: Workspace, remote: str) -> None:
    """Publish this clone's snapshots, if sharing is on."""
    repository = workspace.repository
    if not snapshots_shared(repository):
        return
    if repository.git("for-each-ref", "--count=1", SNAPSHOT_REFS).stdout:
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        refspec = f"{SNAPSHOT_REFS}*:{SNAPSHOT_REFS}*"
        settings = (*NO_HOOKS, "-c", f"remote.{remote}.mirror=false")
        pushed = repository.git(*settings, "push", *options, "--", remote, refspec, check=False)
        if pushed.returncode:
            raise _unreachable(remote, pushed.stderr)


def fetch_snapshot(repository: Repository, remote: str, snapshot: str) -> None:
    """Fetch one snapshot, if the remote has it."""
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    ref = SNAPSHOT_REFS + snapshot
    asked = (*options, "--recurse-submodules=no", "--", remote, f"{ref}*:{ref}*")
    fetched = repository.git(*NO_HOOKS, "fetch", *asked, check=False)
    if fetched.returncode:
        raise _unreachable(remote, fetched.stderr)


def _unreachable(remote: str, said: bytes) -> TryAgain:
    cause = scrub(" ".join(said.decode(errors="replace").split()))[:300]
    return TryAgain(
        "remote_unreachable",
        f"cannot exchange code snapshots with {remote}: {cause}",
        "Check the connection and your access, then try again.",
    )
