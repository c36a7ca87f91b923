"""What a version pins (its spec, files and packages), and whether given files still match."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from rltrack.records.documents import FORMATS, parse_document
from rltrack.records.record import Record, canonical
from rltrack.records.refusals import BadInput
from rltrack.tracker.files import Files, WorktreeFiles
from rltrack.tracker.local import remember
from rltrack.tracker.packages import MODULE, package_pin

if TYPE_CHECKING:
    from rltrack.records.models.versions import Version

VERSION_KINDS = ("env", "benchmark")
NOUNS = {"env": "environment", "benchmark": "benchmark"}
_LARGEST_SOURCE_BYTES = 1 << 20
# Each spec file's latest digest and fingerprint, which saves reading the cache's file.
_last_parsed: dict[tuple[str, ...], tuple[str, str | None]] = {}


class Pinned(NamedTuple):
    """A version as the worktree has it, and its spec file if that is in the checkout."""

    body: Version
    path: str | None


class Drift(NamedTuple):
    """One pin that does not match: a path, `package NAME` or `module:NAME`."""

    what: str
    is_missing_outside_git: bool = False


def normal_spec(kind: str, fields: dict[str, Any], source: str) -> dict[str, Any]:
    from rltrack.records.models.gates import with_gates_as_reward
    from rltrack.records.models.specs import BenchmarkSpec, EnvironmentSpec
    from rltrack.records.scrub import scrub_spec

    model = EnvironmentSpec if kind == "env" else BenchmarkSpec
    fields = with_gates_as_reward(fields, source) if kind == "env" else fields
    return model.checked(scrub_spec(fields), source).model_dump()


def task_files(spec: dict[str, Any]) -> list[str]:
    return [
        task["file"] for task in spec["task_suite"] if isinstance(task, dict) and "file" in task
    ]


def patterns(spec: dict[str, Any]) -> list[str]:
    return [*spec["sources"], *task_files(spec)]


def pin(
    files: WorktreeFiles,
    kind: str,
    fields: dict[str, Any],
    source: str,
    path: str | None,
    find_pin: Callable[[str], str | None] = package_pin,
) -> Pinned:
    from rltrack.records.models.versions import Benchmark, Environment

    spec, digests = normal_spec(kind, fields, source), {}
    for pattern in patterns(spec):
        matched = files.expand(pattern)
        if not matched:
            raise BadInput(
                "source_not_found",
                f"{source}: {pattern} matches no file",
                f"Paths in a spec start at the repository's root, {files.repository.root}.",
            )
        for name in matched:
            if name == path:
                continue  # Pinned as parsed, so that reformatting it changes nothing.
            if (digest := files.digest(name)) is None:
                raise BadInput(
                    "source_outside_repository",
                    f"{source}: {name} links to a place outside the repository",
                    "Copy the file into the checkout; git may ignore it.",
                )
            digests[name] = digest
    packages = {name: find_pin(name) for name in spec["packages"]}
    if absent := [name for name, version in packages.items() if version is None]:
        raise BadInput(
            "package_not_found",
            f"{source}: the package {absent[0]} is not installed",
            "Install it beside rltrack, or take it out of `packages`.",
        )
    body = {"name": spec["name"], "spec": spec, "files": digests, "packages": packages}
    return Pinned((Environment if kind == "env" else Benchmark).checked(body, source), path)


def drift(version: Record, declarations: list[Record], files: Files) -> Iterator[Drift]:
    """The pins that do not match, cheapest first. A commit cannot differ in what it never holds."""
    outside = {path for declared in declarations for path in declared.body["outside_git"]}
    pinned: dict[str, str] = version.body["files"]
    for path, digest in pinned.items():
        if (files.is_worktree or path not in outside) and (now := files.digest(path)) != digest:
            yield Drift(path, now is None and path in outside)
    paths = spec_paths(declarations)
    if comparable := [path for path in paths if files.is_worktree or path not in outside]:
        wanted = _fingerprint(version.body["spec"])
        if all(_spec_fingerprint(version.kind, files, path) != wanted for path in comparable):
            path = comparable[0]
            yield Drift(path, path in outside and files.digest(path) is None)
    matched = {path for pattern in patterns(version.body["spec"]) for path in files.expand(pattern)}
    yield from map(Drift, sorted(matched - pinned.keys() - set(paths)))
    for name, wanted in version.body["packages"].items() if files.is_worktree else ():
        if (installed := package_pin(name)) != wanted:
            yield Drift(name if name.startswith(MODULE) else f"package {name}", installed is None)


def task_digests(version: Mapping[str, Any]) -> dict[str, str]:
    """Of a version's body: the digests of its task files, and of no source that it names."""
    spec, files = version["spec"], version["files"]
    return {p: d for p, d in files.items() if p not in spec["sources"]} if task_files(spec) else {}


def spec_paths(declarations: list[Record]) -> list[str]:
    """The latest first."""
    return list(dict.fromkeys(d.body["path"] for d in reversed(declarations) if d.body["path"]))


def _spec_fingerprint(kind: str, files: Files, path: str) -> str | None:
    def parse() -> str | None:
        try:
            return _fingerprint(
                normal_spec(kind, parse_document(files.read(path) or b"", path), path)
            )
        except BadInput:
            return None

    if (digest := files.digest(path)) is None:
        return None
    known = _last_parsed.get(key := (files.repository.home, kind, path))
    if known is None or known[0] != digest:
        known = digest, remember(files.repository, f"spec {kind} {path} {digest}", "", parse)
        _last_parsed[key] = known
    return known[1]


def _fingerprint(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def meaning(files: Files, path: str) -> str | None:
    """A digest that comments and formatting do not change, for the languages that we can parse."""
    import ast

    from rltrack.formats.python_source import parse_python

    if not path.endswith((".py", *FORMATS)):
        return None
    data = files.read(path)
    if data is None or len(data) > _LARGEST_SOURCE_BYTES:
        return None
    try:
        if not path.endswith(".py"):
            return _fingerprint(parse_document(data, path))
        tree = parse_python(data)
        return _fingerprint(ast.unparse(tree)) if tree else None
    except (BadInput, ValueError, RecursionError):
        return None
