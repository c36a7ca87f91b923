"""Files of the checkout that a version's sources import, and that it does not pin."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator

from rltrack.formats.python_source import parse_python
from rltrack.records.notices import notify
from rltrack.records.record import Record
from rltrack.tracker.files import WorktreeFiles

_MOST_SOURCES = 100  # Whoever pins more has pinned whole folders.


def report_unpinned_imports(files: WorktreeFiles, version: Record) -> None:
    """A spec pins what it lists, so a reward that moves to a new file would leave it unseen."""
    spec, pinned = version.body["spec"], version.body["files"]
    sources = [path for path in pinned if path.endswith(".py")]
    if "simulators" in spec or len(sources) > _MOST_SOURCES:  # A capture follows imports itself.
        return
    found = {path for source in sources for path in _imported_files(files, source)}
    if unpinned := sorted(found - pinned.keys()):
        more = f" and {len(unpinned) - 5} more" * (len(unpinned) > 5)
        notify(
            f"the sources of {spec['name']} import {', '.join(unpinned[:5])}{more}. An edit there"
            " makes nothing stale, unless you add the file to `sources`"
        )


def _imported_files(files: WorktreeFiles, source: str) -> Iterator[str]:
    folders = source.split("/")[:-1]
    above = ["/".join(folders[:depth]) for depth in range(len(folders), -1, -1)]
    for level, modules in _imports(files.read(source) or b""):
        starts = above[level - 1 : level] if level else [*above, "src"]
        paths = (
            os.path.normpath(os.path.join(start, *module.split("."))) + ending
            for module in modules
            for start in starts
            for ending in (".py", "/__init__.py")
        )
        if path := next((path for path in paths if files.read(path)), None):
            yield path


def _imports(text: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each with its number of leading dots, and the modules that it may mean."""
    for node in ast.walk(tree) if (tree := parse_python(text)) else ():
        if isinstance(node, ast.Import):
            yield from ((0, [alias.name]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            yield from ((node.level, [f"{module}.{each.name}", module]) for each in node.names)
