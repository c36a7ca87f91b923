"""Making plain `git push` and `git pull` carry the store, and undoing that."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rltrack.records.refusals import Refusal
from rltrack.store.git import Repository
from rltrack.store.hooks import Hooks
from rltrack.store.transport import add_refspec, remove_refspecs, store_remote
from rltrack.tracker.workspace import Workspace


@dataclass
class HookState:
    """`folder` is where git looks for hooks now."""

    installed: bool
    changed: bool
    folder: str
    remote: str | None


def install_hooks(workspace: Workspace) -> HookState:
    """Make `git push`, `pull` and `fetch` carry the store. Existing hooks go on running."""
    repository = workspace.repository
    with _changing(workspace) as hooks:
        remote, changed = store_remote(repository), hooks.install()
        _opt_out(repository).unlink(missing_ok=True)
        changed |= remove_refspecs(repository, keep=remote)
        if remote is not None:
            changed |= add_refspec(repository, remote)
        return HookState(True, changed, str(hooks.folder()), remote)


def uninstall_hooks(workspace: Workspace) -> HookState:
    """Put back the hooks and settings that were there before. The store stays."""
    repository = workspace.repository
    with _changing(workspace, needs_store=False) as hooks:
        changed = hooks.uninstall() | remove_refspecs(repository)
        _opt_out(repository).touch()
        return HookState(False, changed, str(hooks.folder()), store_remote(repository))


def wants_hooks(repository: Repository) -> bool:
    """False once they were uninstalled on purpose, so that nothing puts them back unasked."""
    return not os.path.exists(_opt_out(repository))


def _opt_out(repository: Repository) -> Path:
    return Path(repository.home, "no-hooks")


@contextmanager
def _changing(workspace: Workspace, *, needs_store: bool = True) -> Iterator[Hooks]:
    if needs_store:
        workspace.store.tip()
    try:
        with workspace.store.lock():
            yield Hooks(workspace.repository)
    except OSError as error:
        raise Refusal(
            "hooks_not_writable",
            f"cannot change git's hooks: {error}",
            "Check the folder's permissions, or share with `rltrack sync`.",
        ) from None
