"""Giving a repository its store."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass

from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal, TryAgain
from rltrack.store.disk import storage_faults
from rltrack.store.git import Repository, require_recent_git
from rltrack.store.notes import NOTES_REF
from rltrack.store.store import SETTINGS_FILE
from rltrack.store.transport import (
    fetch_store,
    only_remote,
    project_remote,
    remote_name,
    store_remote,
)
from rltrack.system import replace_file
from rltrack.tracker.hook_setup import install_hooks, uninstall_hooks, wants_hooks
from rltrack.tracker.results import Written
from rltrack.tracker.sharing import receive
from rltrack.tracker.snapshot_refs import snapshots_shared
from rltrack.tracker.workspace import Workspace

_SETTINGS = f"""\
# This project records its experiments with rltrack, in {NOTES_REF}.
remote = {{remote}}
"""


@dataclass
class Initialized(Written):
    """`id` is the ref that holds the store."""

    root: str
    fetched: bool
    remote: str  # The one remote that a push publishes it to.
    hooks: bool
    snapshots_shared: bool


def init(workspace: Workspace, *, empty: bool = False, hooks: bool = True) -> Initialized:
    """Create the store and `rltrack.toml`; in a fresh clone, fetch the project's store instead.

    `empty` starts afresh there, as a fork must. With `hooks`, `git push` publishes the store.
    """
    require_recent_git()
    repository, store = workspace.repository, workspace.store
    has_settings = os.path.exists(os.path.join(repository.root, SETTINGS_FILE))
    is_clone = has_settings and not store.exists() and not empty
    if is_clone:
        _fetch(workspace)
    with store.lock():
        created = store.create()
        if not has_settings:
            write_settings(repository, only_remote(repository) if created else None)
    workspace.read(lambda view: None)  # Builds the index now, not in the first real command.
    if not hooks:
        uninstall_hooks(workspace)
    has_hooks = wants_hooks(repository) and _try_hooks(workspace)
    remote, is_shared = remote_name(repository), snapshots_shared(repository)
    return Initialized(NOTES_REF, created, repository.root, is_clone, remote, has_hooks, is_shared)


@storage_faults()
def write_settings(repository: Repository, remote: str | None = None) -> None:
    name = json.dumps(remote or project_remote(repository), ensure_ascii=False)
    text = _SETTINGS.format(remote=name)
    replace_file(os.path.join(repository.root, SETTINGS_FILE), text.encode())


def _try_hooks(workspace: Workspace) -> bool:
    """The store is of use without them."""
    try:
        return install_hooks(workspace).installed
    except Refusal as refusal:
        notify(f"the hooks are not installed: {refusal.message}. {refusal.hint}")
        return False


def _fetch(workspace: Workspace) -> None:
    repository, failure = workspace.repository, Refusal
    remote, name = store_remote(repository), remote_name(repository)
    if remote is None and "rltrack.remote" not in repository.config:
        remote = only_remote(repository)  # As after `git clone --origin NAME`.
    cause, hint = f"{remote} has none", "Ask for `rltrack sync` from a clone that has it"
    if remote is None:
        cause = f"there is no remote named {name!r}"
        hint = "Name the right one with `git config rltrack.remote NAME`"
    try:
        if remote and (theirs := fetch_store(repository, remote)):
            if remote != name:  # Only now that it is known to hold a store already.
                repository.git("config", "--local", "--replace-all", "rltrack.remote", remote)
                repository.forget_config()
            receive(workspace, remote, theirs)
            return
    except TryAgain as refusal:
        failure, cause, hint = TryAgain, refusal.message, refusal.hint.removesuffix(".")
    raise failure(
        "store_not_fetched",
        f"{SETTINGS_FILE} says that this project has a store, but it cannot be fetched: {cause}",
        f"{hint}; or start afresh with `rltrack init --empty`.",
    )
