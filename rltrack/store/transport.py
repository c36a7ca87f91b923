"""Moving the store to and from its one remote, always with `git`, so credentials just work."""

from __future__ import annotations

import os
import re
from subprocess import CompletedProcess

from rltrack.records.documents import parse_document
from rltrack.records.refusals import Refusal, TryAgain
from rltrack.store.git import NO_HOOKS, Repository, complaint, contains
from rltrack.store.git_locks import clear_if_abandoned
from rltrack.store.notes import NOTES_REF, TRACKING_REFS, tracking_ref
from rltrack.store.packs import DURABLE
from rltrack.store.purge_ledger import PurgeLedger
from rltrack.store.store import SETTINGS_FILE

_FETCH_AS_CLONED = (
    *DURABLE,  # Git syncs no loose object by default, and our next commit will rest on these.
    *(*NO_HOOKS, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"),
    "--recurse-submodules=no",
)
_FETCH = (*_FETCH_AS_CLONED, "--no-filter")  # Even a partial clone needs all of the store.
_FETCH_ATTEMPTS = 5
_RACES = (b"cannot lock ref", b"failed to update ref", b"incorrect old value", b"already exists")


def remote_name(repository: Repository) -> str:
    """This clone's choice, or else the project's. Only ever a name, never an address."""
    return repository.config.get("rltrack.remote") or project_remote(repository)


def project_remote(repository: Repository) -> str:
    """A branch from before `init` lacks the file, and must not send the store somewhere else."""
    path = os.path.join(repository.root, SETTINGS_FILE)
    if not os.path.isfile(path):
        return next((remote for remote, _ in _refspecs(repository)), "origin")
    with open(path, "rb") as file:
        return str(parse_document(file.read(1 << 16), SETTINGS_FILE).get("remote", "origin"))


def store_remote(repository: Repository) -> str | None:
    """The name of the remote that holds the store, if this clone has such a remote."""
    repository.forget_config()  # A long-lived tracker may have been opened before it was added.
    name = remote_name(repository)
    return name if f"remote.{name}.url" in repository.config else None


def only_remote(repository: Repository) -> str | None:
    """For `init` alone, which says what it chose: later, a lone remote may be a public mirror."""
    names = os.fsdecode(repository.git("remote").stdout).split()
    return names[0] if len(names) == 1 else None


def fetch_refspec(remote: str) -> str:
    """Without the glob, fetching from a remote that has no store yet would be an error."""
    return f"+{NOTES_REF}*:{tracking_ref(remote)}*"


def has_refspec(repository: Repository, remote: str) -> bool:
    return (remote, fetch_refspec(remote)) in _refspecs(repository)


def has_only_refspec(repository: Repository, remote: str | None) -> bool:
    return _refspecs(repository) == ([(remote, fetch_refspec(remote))] if remote else [])


def _refspecs(repository: Repository) -> list[tuple[str, str]]:
    """Ours, each with its remote."""
    asked = ("config", "--local", "--get-regexp", r"^remote\..*\.fetch$", f":{TRACKING_REFS}")
    listed = repository.git(*asked, check=False).stdout.decode(errors="replace")
    return re.findall(r"^remote\.(.+)\.fetch (\S+)$", listed, re.MULTILINE)


def add_refspec(repository: Repository, remote: str) -> bool:
    """Make plain `git fetch` bring the store along. False if it already does."""
    if has_refspec(repository, remote):
        return False
    repository.git("config", "--local", "--add", f"remote.{remote}.fetch", fetch_refspec(remote))
    return True


def remove_refspecs(repository: Repository, *, keep: str | None = None) -> bool:
    """Those of every remote, but for the right one of `keep`. False if there were none."""
    stray = set(_refspecs(repository)) - {(keep, fetch_refspec(keep or ""))}
    for remote, refspec in stray:
        unset = ("--fixed-value", "--unset-all", f"remote.{remote}.fetch", refspec)
        repository.git("config", "--local", *unset)
    return bool(stray)


def fetch_store(repository: Repository, remote: str) -> str | None:
    """The remote's tip, or None if it has no store. It merges nothing."""
    command = (*_FETCH, "--prune", "--refmap=", "--", remote, fetch_refspec(remote))
    for _ in range(_FETCH_ATTEMPTS):
        fetched = repository.git(*command, check=False)
        if not _lost_a_race(fetched.stderr):  # With another fetch in this clone.
            break
        # The user's own `git fetch` takes this lock too, and leaves no mark when it is killed.
        clear_if_abandoned(os.path.join(repository.common_dir, f"{tracking_ref(remote)}.lock"))
    if fetched.returncode:
        raise _unreachable(remote, fetched.stderr)
    PurgeLedger(repository).replacement.write([])
    found = repository.git("rev-parse", "-q", "--verify", tracking_ref(remote), check=False)
    return found.stdout.decode().strip() or None


def fetch_missing(repository: Repository, remote: str, commit: str, known: str | None) -> bool:
    """A partial clone's filter leaves notes behind, which git would then fetch one at a time."""
    if f"remote.{remote}.promisor" not in repository.config:
        return False
    listing = ("rev-list", "--objects", "--quiet", "--missing=print", commit)
    missing = repository.git(*listing, *([f"^{known}"] if known else []), "--").stdout
    if missing:
        command = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--stdin", "--", remote)
        fetched = repository.git(*command, stdin=missing.replace(b"?", b""), check=False)
        if fetched.returncode:
            raise _unreachable(remote, fetched.stderr)
    return bool(missing)


def push_store(repository: Repository, remote: str, commit: str) -> bool:
    """False if the remote has moved on, and must be fetched first.

    It never forces, except to replace the very history that a merge took purged content out of.
    """
    options = []
    replacement = PurgeLedger(repository).replacement
    if (tips := replacement.read()) and contains(repository, commit, tips[1]):
        options.append(f"--force-with-lease={NOTES_REF}:{tips[0]}")
    pushed = _push(repository, remote, f"{commit}:{NOTES_REF}", *options)
    said = pushed.stderr + pushed.stdout
    if pushed.returncode == 0:
        replacement.write([])
        repository.git(*NO_HOOKS, "update-ref", tracking_ref(remote), commit, check=False)
        return True
    if b"[rejected]" in said or _lost_a_race(said):
        return False
    if b"[remote rejected]" in said:
        raise Refusal(
            "push_refused",
            f"{remote} refused the store: {complaint(said)}",
            f"Ask whoever runs the remote to allow pushes to {NOTES_REF}, or check its free space.",
        )
    raise _unreachable(remote, said)


def push_refs(repository: Repository, remote: str, prefix: str, what: str) -> None:
    """All whose names begin with `prefix`."""
    if (pushed := _push(repository, remote, f"{prefix}*:{prefix}*")).returncode:
        raise _unreachable(remote, pushed.stderr + pushed.stdout, what)


def fetch_refs(repository: Repository, remote: str, prefix: str, what: str) -> None:
    """It is no error if the remote has none whose name begins with `prefix`."""
    fetched = repository.git(*_FETCH_AS_CLONED, "--", remote, f"{prefix}*:{prefix}*", check=False)
    if fetched.returncode:
        raise _unreachable(remote, fetched.stderr, what)


def _push(repository: Repository, remote: str, refspec: str, *more: str) -> CompletedProcess[bytes]:
    options = ("--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no", *more)
    settings = (*NO_HOOKS, "-c", f"remote.{remote}.mirror=false")
    return repository.git(*settings, "push", *options, "--", remote, refspec, check=False)


def _lost_a_race(said: bytes) -> bool:
    return any(sign in said for sign in _RACES)


def _unreachable(remote: str, said: bytes, what: str = "the store") -> TryAgain:
    return TryAgain(
        "remote_unreachable",
        f"cannot exchange {what} with {remote}: {complaint(said)}",
        "Check the connection, your access and the free space at both ends, then try again.",
    )
