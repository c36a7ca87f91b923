"""Near-duplicates between the task files that this checkout has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rltrack.formats.task_files import NotComparable
from rltrack.rules.fingerprints import task_text
from rltrack.rules.near_duplicates import NearIndex
from rltrack.tracker.task_index import indexed_files, task_reader
from rltrack.tracker.view import View


@dataclass
class NearPair:
    """A held-out task and the training task most like it. Without lines, a file counts rows."""

    environment: str
    file: str
    line: int
    benchmark_file: str
    benchmark_line: int
    similarity: float


@dataclass
class Near:
    pairs: list[NearPair]  # The most alike first.
    searched: list[str]
    skipped: list[str]  # Files that the checkout no longer has as they were registered.


def near_duplicates(view: View, benchmark: str, environments: Iterable[str]) -> Near:
    near = Near([], [], [])

    def texts(path: str, field: str | None, digest: str) -> Iterator[tuple[int, str]]:
        try:
            if view.checkout.files.digest(path) != digest:
                raise NotComparable
            for line, value in task_reader(view.repository.root, path, field):
                yield line, task_text(value)[0]
            near.searched.append(path)
        except NotComparable:
            near.skipped.append(path)

    index = NearIndex(
        ((file[0], line), text)
        for file in _text_files(view, benchmark)
        for line, text in texts(*file)
    )
    # Versions of an environment mostly share their files, so each is read once.
    files = {file: env for env in environments for file in _text_files(view, env)}
    best: dict[tuple[str, tuple[str, int]], NearPair] = {}
    for file, env in files.items() if near.searched else ():
        for line, text in texts(*file):
            for place, similarity in index.like(text):
                if (env, place) not in best or best[env, place].similarity < similarity:
                    best[env, place] = NearPair(env, file[0], line, *place, similarity)
    near.pairs = sorted(best.values(), key=lambda p: (-p.similarity, p.benchmark_line, p.file))
    return near


def _text_files(view: View, version: str) -> list[tuple[str, str | None, str]]:
    entries = indexed_files(view.facts, version)
    return sorted(
        {(e["path"], e["field"], e["sha256"]) for e in entries if e["form"] == "text"}, key=str
    )
