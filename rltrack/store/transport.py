"""Moving the store to and from its one remote, always with `git`, so credentials just work."""

from __future__ import annotations

import os

from rltrack.records.documents import parse_document
from rltrack.records.refusals import TryAgain
from rltrack.records.scrub import scrub
from rltrack.store.git import Repository
from rltrack.store.notes import NOTES_REF
from rltrack.store.store import SETTINGS_FILE

_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")


def store_remote(repository: Repository) -> str | None:
    """The name of the remote that holds the store, if this clone has such a remote."""
    name = repository.config.get("rltrack.remote")
    path = os.path.join(repository.root, SETTINGS_FILE)
    if name is None and os.path.isfile(path):
        with open(path, "rb") as file:
            name = str(parse_document(file.read(1 << 16), SETTINGS_FILE).get("remote", "origin"))
    name = name or "origin"
    return name if f"remote.{name}.url" in repository.config else None


def tracking_ref(remote: str) -> str:
    return f"refs/rltrack/remotes/{remote}/rltrack"


def fetch_store(repository: Repository, remote: str) -> str | None:
    """The remote's tip, or None if it has no store. It merges nothing."""
    tracking = tracking_ref(remote)
    options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    refspec = f"+{NOTES_REF}*:{tracking}*"  # Without the glob, a missing ref is an error.
    fetched = repository.git(*_NO_HOOKS, "fetch", *options, "--", remote, refspec, check=False)
    if fetched.returncode:
        raise _unreachable(remote, fetched.stderr)
    return (
        repository.git("rev-parse", "-q", "--verify", tracking, check=False).stdout.decode().strip()
        or None
    )


def push_store(repository: Repository, remote: str, commit: str) -> bool:
    """Push without force. False if the remote has moved on, and must be fetched first."""
    options = ("--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
    refspec = f"{commit}:{NOTES_REF}"
    pushed = repository.git(*_NO_HOOKS, "push", *options, "--", remote, refspec, check=False)
    said = pushed.stdout + pushed.stderr
    races = (b"[rejected]", b"cannot lock ref", b"failed to update ref", b"incorrect old value")
    if pushed.returncode and not any(race in said for race in races):
        raise _unreachable(remote, said)
    return pushed.returncode == 0


def _unreachable(remote: str, said: bytes) -> TryAgain:
    cause = scrub(" ".join(said.decode(errors="replace").split()))[:300]
    return TryAgain(
        "remote_unreachable",
        f"cannot exchange the store with {remote}: {cause}",
        "Check the connection and your access, then try again.",
    )
