"""Giving a repository its store."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rltrack.records.documents import parse_document
from rltrack.records.refusals import Refusal
from rltrack.store.notes import NOTES_REF
from rltrack.store.store import SETTINGS_FILE
from rltrack.system import replace_file
from rltrack.tracker.files import read_document_bytes
from rltrack.tracker.results import Written
from rltrack.tracker.workspace import Workspace

_SETTINGS = f"""\
# This project records its experiments with rltrack, in {NOTES_REF}.
remote = "origin"
"""


@dataclass
class Initialized(Written):
    """`id` is the ref that holds the store."""

    root: str
    fetched: bool


def init(workspace: Workspace, *, empty: bool = False) -> Initialized:
    """Create the store and `rltrack.toml`; in a fresh clone, fetch the project's store instead.

    `empty` starts afresh there, as a fork must.
    """
    repository, store = workspace.repository, workspace.store
    path = os.path.join(repository.root, SETTINGS_FILE)
    with store.lock():
        is_clone = os.path.exists(path) and not store.exists() and not empty
        if is_clone:
            settings = parse_document(read_document_bytes(path), SETTINGS_FILE)
            _fetch(workspace, str(settings.get("remote", "origin")))
        created = store.create()
        if not os.path.exists(path):
            replace_file(path, _SETTINGS.encode())
    workspace.read(lambda view: None)  # Builds the index now, not in the first real command.
    return Initialized(NOTES_REF, created, repository.root, is_clone)


def _fetch(workspace: Workspace, remote: str) -> None:
    repository, cause = workspace.repository, f"there is no remote named {remote!r}"
    if f"remote.{remote}.url" in repository.config:  # Never an address out of a tracked file.
        fetched = repository.git("fetch", "--", remote, f"{NOTES_REF}:{NOTES_REF}", check=False)
        if fetched.returncode == 0:
            return
        cause = fetched.stderr.decode(errors="replace").strip().partition("\n")[0]
    raise Refusal(
        "store_not_fetched",
        f"{SETTINGS_FILE} says that this project has a store, but it cannot be fetched: {cause}",
        f"Ask for `git push {remote} {NOTES_REF}` from a clone that has it, or start afresh with"
        " `rltrack init --empty`.",
    )
