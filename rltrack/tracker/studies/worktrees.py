"""A study's git worktrees, and the commits made from them. The user's checkout is never touched."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator

from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.scope import FileChange
from rltrack.store.git import NO_HOOKS, Repository, complaint, run_git
from rltrack.store.lock import locked
from rltrack.system import replace_file
from rltrack.tracker.consent import is_own
from rltrack.tracker.restore import require_commit
from rltrack.tracker.snapshot_refs import SNAPSHOT_REFS
from rltrack.tracker.studies.loading import studies_folder, study_folder
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "rltrack"), ("EMAIL", ""))
}
_PLAIN_MODES = ("000000", "100644", "100755")
_LARGEST_READ_BYTES = 1 << 20
_RAW = (
    "diff-tree",
    "-r",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=none",
)


def candidate_worktree(repository: Repository, campaign: Campaign, name: str) -> str:
    return os.path.join(study_folder(repository, campaign), "candidates", name.rpartition("/")[2])


def own_worktree(repository: Repository, campaign: Campaign, candidate: str) -> str | None:
    """Only if it was proposed here: another clone may have given another the same name."""
    folder = candidate_worktree(repository, campaign, campaign.called(candidate))
    return folder if is_own(repository, candidate) and has_worktree(folder) else None


def hide_from_git(repository: Repository) -> None:
    if not os.path.exists(path := os.path.join(studies_folder(repository), ".gitignore")):
        replace_file(path, b"*\n")


def has_worktree(folder: str) -> bool:
    """Without this, git would take a bare folder for part of the user's checkout."""
    return os.path.isfile(os.path.join(folder, ".git")) and not _was_cut_short(folder)


def _was_cut_short(folder: str) -> bool:
    """Git locks a worktree while it makes it, and writes the index after the files."""
    with open(os.path.join(folder, ".git"), "rb") as file:
        home = os.fsdecode(file.read(4096)).removeprefix("gitdir: ").removesuffix("\n")
    is_locked, has_index = (
        os.path.exists(os.path.join(folder, home, n)) for n in ("locked", "index")
    )
    return not home or (is_locked and not has_index)


def ensure_worktree(repository: Repository, folder: str, commit: str) -> None:
    if has_worktree(folder):
        return
    require_commit(repository, commit)
    hide_from_git(repository)
    with locked(os.path.join(repository.home, "worktree-lock")):
        if has_worktree(folder):
            return
        if os.path.isfile(os.path.join(folder, ".git")):
            shutil.rmtree(folder, ignore_errors=True)
        # Forced twice, since git may still list one that was deleted, or cut short while locked.
        options = ("--quiet", "--force", "--force", "--detach")
        whole = ("-c", "core.sparseCheckout=false")
        repository.git(*NO_HOOKS, *whole, "worktree", "add", *options, folder, commit)


@contextlib.contextmanager
def passing_folder(repository: Repository, folder: str) -> Iterator[str]:
    """Under a fixed name, so that its next user clears what a killed one left. Hold a lock."""
    shutil.rmtree(folder, ignore_errors=True)
    hide_from_git(repository)
    os.makedirs(folder, exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def passing_worktree(repository: Repository, folder: str, commit: str) -> Iterator[Workspace]:
    shutil.rmtree(folder, ignore_errors=True)
    ensure_worktree(repository, folder, commit)
    try:
        yield Workspace(folder)
    finally:
        repository.git("worktree", "remove", "--force", folder, check=False)


def keep(view: View, commit: str) -> None:
    """As a snapshot, before a record names it. It outlives its worktree, and may be shared."""
    if not view.transaction.is_dry_run:
        view.repository.git(*NO_HOOKS, "update-ref", SNAPSHOT_REFS + commit, commit)


def _said(folder: str, *arguments: str, env: dict[str, str] | None = None) -> str:
    return run_git(folder, *arguments, env=env).stdout.decode().strip()


@contextlib.contextmanager
def _index_of(folder: str, commit: str) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        run_git(folder, *NO_HOOKS, "read-tree", commit, env=env)
        yield env


def _commit(folder: str, env: dict[str, str], parent: str, message: str) -> str:
    tree = _said(folder, *NO_HOOKS, "write-tree", env=env)
    if tree == _said(folder, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    options = ("--no-gpg-sign", "-p", parent, "-m", message)
    return _said(folder, "commit-tree", *options, tree, env=_IDENTITY)


def head_of(folder: str) -> str:
    return _said(folder, "rev-parse", "HEAD")


def was_edited(repository: Repository, campaign: Campaign, candidate: str) -> str | None:
    """Its worktree, if that holds edits which no validation has seen."""
    folder = own_worktree(repository, campaign, candidate)
    # Another clone's validation may have moved it onto a later incumbent.
    known = {campaign.commit(candidate), campaign.candidates[candidate].body["commit"]}
    is_edited = folder and commit_worktree(folder, campaign.called(candidate)) not in known
    return folder if is_edited else None


def fork_point(repository: Repository, commit: str, base: str) -> str:
    """`base`, or as much of it as `commit` holds: a diff from more would undo the rest."""
    return repository.git("merge-base", commit, base, check=False).stdout.decode().strip() or base


def commit_worktree(folder: str, message: str) -> str:
    """A commit of the files as they are, whatever the worktree's own index hides."""
    with _index_of(folder, head := head_of(folder)) as env:
        run_git(
            folder,
            *NO_HOOKS,
            "add",
            "--all",
            "--",
            ".",
            ":(exclude,glob)**/__pycache__/**",
            env=env,
        )
        return _commit(folder, env, head, message)


def commit_patch(repository: Repository, parent: str, patch: bytes, message: str) -> str:
    require_commit(repository, parent)
    patch += b"\n" if patch and not patch.endswith(b"\n") else b""  # Editors drop it.
    with _index_of(repository.root, parent) as env:
        apply = (*NO_HOOKS, "apply", "--cached", "--3way", "--whitespace=nowarn")
        applied = patch and repository.git(*apply, stdin=patch, env=env, check=False)
        if applied and applied.returncode:
            said = complaint(applied.stderr.strip().rpartition(b"\n")[2])
            raise BadInput(
                "invalid_patch",
                f"the patch does not apply to the incumbent, {parent[:12]} ({said:.200})",
                "Make it with `git diff`, or leave it out and edit the candidate's worktree.",
            )
        return _commit(repository.root, env, parent, message)


def moved_onto(repository: Repository, base: str, commit: str, onto: str, message: str) -> str:
    patch = repository.git(*_RAW, "--patch", "--binary", "--full-index", base, commit).stdout
    try:
        return commit_patch(repository, onto, patch, message)
    except BadInput as refusal:
        if refusal.code != "invalid_patch":
            raise
        raise Refusal(
            "candidate_conflict",
            "its edits conflict with the incumbent's",
            f"In its worktree, run `git rebase --onto {onto[:12]} {base[:12]}`, and validate.",
        ) from None


def move_worktree(folder: str, holds: str, commit: str) -> None:
    """`holds` is the commit of its files as they are, so that no edit is lost."""
    run_git(folder, *NO_HOOKS, "update-ref", "--no-deref", "HEAD", holds)
    run_git(folder, *NO_HOOKS, "read-tree", holds)
    if commit != holds:
        run_git(folder, *NO_HOOKS, "checkout", "--quiet", "--detach", commit)


def changes_between(workspace: Workspace, base: str, commit: str) -> list[FileChange]:
    repository, objects = workspace.repository, workspace.store.objects
    for each in (base, commit):
        require_commit(repository, each)
    raw, counted = (
        os.fsdecode(repository.git(*_RAW, "-z", form, base, commit).stdout).split("\0")[:-1]
        for form in ("--raw", "--numstat")
    )
    found = []
    for about, path, lines in zip(raw[::2], raw[1::2], counted, strict=True):
        _, mode, *blobs, _ = about.split()
        is_plain = mode in _PLAIN_MODES
        old, new = (
            objects.blob(b, _LARGEST_READ_BYTES) if is_plain and b.strip("0") else None
            for b in blobs
        )
        added, removed = (int(count) if count.isdigit() else 0 for count in lines.split("\t")[:2])
        found.append(
            FileChange(
                os.fsencode(path).decode(errors="replace"), is_plain, old, new, added, removed
            )
        )
    return found
