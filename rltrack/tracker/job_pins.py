"""An environment that a job's script names, as the job's copy of the checkout has it."""

from __future__ import annotations

from typing import Any

from rltrack.records.documents import FORMATS, parse_document
from rltrack.records.refusals import BadInput
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.pins import Pinned, pin, spec_paths
from rltrack.tracker.references import candidates
from rltrack.tracker.task_index import record_task_index
from rltrack.tracker.view import View


def pin_in_copy(view: View, copy: str, given: str | dict[str, Any]) -> Pinned | None:
    """A job reports as it ends, and the checkout may have changed since its copy was made.

    None if the copy lacks a part of it, such as data that git ignores.
    """
    files = WorktreeFiles(view.repository, copy)
    try:
        if (found := _spec_of(view, files, given)) is None:
            return None
        pinned = pin(files, "env", found[0], "the spec", found[1])
    except BadInput:
        return None
    record_task_index(view, view.add(pinned.body).id, files)
    return pinned


def _spec_of(
    view: View, files: WorktreeFiles, given: str | dict[str, Any]
) -> tuple[dict[str, Any], str | None] | None:
    """With its path, if it has one. None if a name does not lead to just one spec."""
    if isinstance(given, dict):
        return given, None
    paths = {given}
    if not given.lower().endswith(tuple(FORMATS)):
        versions = candidates(view, given, ["env"])
        paths = {path for each in versions for path in spec_paths(view.checkout.declarations(each))}
        specs = [view.facts.get(each).body["spec"] for each in versions]
        if not paths and all(spec == specs[0] for spec in specs):
            return specs[0], None
    # A spec that git lacks reaches a job through its command, and is not in the shared copy.
    texts = {path: text for path in paths if (text := files.read(path))}
    texts = texts or {path: text for path in paths if (text := view.checkout.files.read(path))}
    if len(texts) != 1:
        return None
    path, text = texts.popitem()
    return parse_document(text, path), path
