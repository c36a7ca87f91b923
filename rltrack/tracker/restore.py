"""Bringing a snapshot back as plain files."""

from __future__ import annotations

import os
import shutil
import tempfile
from dataclasses import dataclass

from rltrack.records.refusals import BadInput, NotFound
from rltrack.store.git import NO_HOOKS, Repository
from rltrack.store.transport import store_remote
from rltrack.tracker.edits import GITLINK
from rltrack.tracker.labels import name_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.run_state import code_of, run_state
from rltrack.tracker.snapshot_refs import fetch_snapshot
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, reads

_WHOLE_TREE = tuple(
    word
    for setting in ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")
    for word in ("-c", f"{setting}=false")
)


@dataclass
class RunCode:
    """`id` is the run's. `snapshot` is a commit: `commit` itself, or one with the edits to it."""

    id: str
    name: str
    attempt: int
    commit: str | None
    snapshot: str | None
    dirty: bool | None
    masked: list[str]
    omitted: list[str]


@dataclass
class Materialised:
    folder: str
    files: int
    missing_submodules: list[str]


@dataclass
class Restored(Materialised, RunCode):
    pass


@reads
def run_code(view: View, run: Reference, *, attempt: int | None = None) -> RunCode:
    """The code of a run's latest attempt, or of the one given."""
    state = run_state(view.facts, resolve(view, run, "run"))
    name, attempt = name_of(view.facts, state.run.id), state.attempt if attempt is None else attempt
    if not 1 <= attempt <= state.attempt:
        raise NotFound(
            "not_found", f"{name} has no attempt {attempt}", f"Give one from 1 to {state.attempt}."
        )
    start = state.starts[attempt - 1]
    view.facts.require_readable([start.id])
    return RunCode(state.run.id, name, attempt, start.event["commit"], **code_of(view.facts, start))


def restore_run(
    workspace: Workspace,
    run: Reference,
    folder: str | os.PathLike[str],
    *,
    attempt: int | None = None,
) -> Restored:
    """Write the code that a run used, uncommitted edits included, into a new or empty folder."""
    code = run_code(workspace, run, attempt=attempt)
    if code.snapshot is None:
        raise NotFound(
            "snapshot_not_found",
            f"the code of {code.name} was never recorded",
            "Only a run that rltrack saw start has a snapshot; an imported one has none.",
        )
    return Restored(**vars(code), **vars(materialise(workspace, code.snapshot, folder)))


def materialise(
    workspace: Workspace, snapshot: str, folder: str | os.PathLike[str]
) -> Materialised:
    """Write a snapshot's files into a new or empty folder: all of them, or none."""
    repository, target = workspace.repository, os.path.realpath(workspace.locate(folder))
    try:
        existed = os.path.exists(target)
        if existed and (not os.path.isdir(target) or os.listdir(target)):
            raise BadInput(
                "folder_not_empty",
                f"{os.fspath(folder) or '.'} exists, and is not an empty folder",
                "Give a new or empty folder.",
            )
        require_commit(repository, snapshot)
        os.makedirs(target, exist_ok=True)
        try:
            return Materialised(target, *_check_out(repository, snapshot, target))
        except BaseException:
            shutil.rmtree(target, ignore_errors=True)
            if existed:
                os.makedirs(target, exist_ok=True)
            raise
    except OSError as error:
        raise BadInput(
            "file_write_failed",
            f"cannot write to {os.fspath(folder)}: {error.strerror or error}",
            "Check the path, its permissions and free space.",
        ) from None


def _has(repository: Repository, commit: str) -> bool:
    asked = ("cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}")
    return repository.git(*asked, check=False).returncode == 0


def require_commit(repository: Repository, snapshot: str) -> None:
    if not _has(repository, snapshot) and (remote := store_remote(repository)):
        fetch_snapshot(repository, remote, snapshot)
    if not _has(repository, snapshot):
        raise NotFound(
            "snapshot_not_found",
            f"the snapshot {snapshot[:12]} is neither in this clone nor shared",
            "Fetch its branch; or, in the clone that made the run, set"
            " `git config rltrack.shareSnapshots true` and run `rltrack sync`.",
            {"snapshot": snapshot},
        )


def _check_out(repository: Repository, commit: str, target: str) -> tuple[int, list[str]]:
    """Through an index of its own. Git refuses any path that would lead out of the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        options = (*NO_HOOKS, *_WHOLE_TREE, f"--work-tree={target}")
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        repository.git(*options, "read-tree", commit, env=env)
        repository.git(*options, "checkout-index", "--all", env=env)
        listed = repository.git(*options, "ls-files", "-z", "--stage", env=env).stdout
    entries = [line.split("\t", 1) for line in os.fsdecode(listed).split("\0")[:-1]]
    submodules = {path: about.split()[1] for about, path in entries if about.startswith(GITLINK)}
    files, missing = len(entries) - len(submodules), list[str]()
    for path, inner_commit in submodules.items():
        source, place = os.path.join(repository.root, path), os.path.join(target, path)
        inner = Repository(source) if os.path.exists(os.path.join(source, ".git")) else None
        if inner and _has(inner, inner_commit) and os.path.realpath(place) == place:
            more, lacking = _check_out(inner, inner_commit, place)
            files, missing = files + more, missing + [f"{path}/{each}" for each in lacking]
        else:
            missing.append(path)
    return files, missing
