"""Registering a version, and choosing the one that new work is recorded against."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from rltrack.records.documents import FORMATS, parse_document
from rltrack.records.edges import about
from rltrack.records.notices import notify
from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.labels import label_of, version_of
from rltrack.tracker.loaded_code import Outdated
from rltrack.tracker.loaded_pins import RESTART, loaded_before_edit, loaded_otherwise
from rltrack.tracker.local import remember, worktree_token
from rltrack.tracker.packages import package_pin
from rltrack.tracker.pins import NOUNS, Pinned, meaning, pin, spec_paths, task_files
from rltrack.tracker.references import ambiguous, candidates, declared_in
from rltrack.tracker.results import Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.task_index import prepare_task_index, record_task_index
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Registered(Written):
    name: str
    version: str
    files: list[str]


def register_environment(workspace: Workspace, spec: Document) -> Registered:
    """Record a version of an environment. The same spec and sources always give the same id."""
    pinned = pin_document(workspace, "env", spec)
    return workspace.write(lambda view: register(view, pinned))


def register_benchmark(workspace: Workspace, spec: Document) -> Registered:
    """Record a version of a benchmark. The same spec and sources always give the same id."""
    pinned = pin_document(workspace, "benchmark", spec)
    return workspace.write(lambda view: register(view, pinned))


def pin_document(
    workspace: Workspace,
    kind: str,
    spec: Document,
    find_pin: Callable[[str], str | None] = package_pin,
) -> Pinned:
    """Hashes and parses files, so call it before taking the lock."""
    files, fields = WorktreeFiles(workspace.repository), load_document(workspace, spec, "spec")
    if isinstance(spec, Mapping) or spec == "-":
        pinned = pin(files, kind, fields, "the spec", None, find_pin)
    else:
        pinned = pin(files, kind, fields, os.fspath(spec), files.relative(workspace.locate(spec)))
    prepare_task_index(workspace, pinned.body)
    _meanings(files, pinned.body.files)
    return pinned


def pin_or_name(workspace: Workspace, kind: str, given: Document) -> Pinned | str:
    """`env=` and `benchmark=` take a spec as well as a reference."""
    spec = spec_document(workspace, given)
    return str(given) if spec is None else pin_document(workspace, kind, spec)


def spec_document(workspace: Workspace, given: Document) -> Document | None:
    """None if what was given is a reference."""
    if not isinstance(given, str | os.PathLike) or given == "-":
        return given
    if os.fspath(given).lower().endswith(tuple(FORMATS)):
        for path in (given, os.path.join(workspace.repository.root, given)):
            if os.path.isfile(workspace.locate(path)):
                return path
    return None


def register(view: View, pinned: Pinned) -> Registered:
    written = view.add(pinned.body)
    _declare(view, written.id, pinned.path)
    record_task_index(view, written.id, view.checkout.files)
    if written.created:
        from rltrack.tracker.unpinned_imports import report_unpinned_imports

        report = partial(report_unpinned_imports, view.checkout.files, view.facts.get(written.id))
        view.transaction.after_commit.append(report)
    body = pinned.body
    return Registered(written.id, written.created, body.name, body.spec.version, sorted(body.files))


def _declare(view: View, version: str, path: str | None) -> None:
    """Note that this worktree holds the version, so that a later edit makes it stale here."""
    from rltrack.records.models.versions import Declaration

    if any(path in (None, known.body["path"]) for known in view.checkout.declared_here(version)):
        return
    body, files = view.facts.get(version).body, view.checkout.files
    pinned = filter(None, [*body["files"], path])
    fields = {
        "worktree": worktree_token(view.repository, create=True),
        "path": path,
        "outside_git": sorted(files.outside_git(pinned, task_files(body["spec"]))),
        "meanings": _meanings(files, body["files"]),
    }
    view.add(Declaration.checked(fields), [about(version)])
    view.checkout.forget(version)
    view.checkout.drift(version)  # Caches the parsed spec, so that reading needs no models.


def _meanings(files: WorktreeFiles, digests: Mapping[str, str]) -> dict[str, str]:
    """Remembered for each file, since parsing thousands would keep other writers waiting."""
    found = {
        name: remember(
            files.repository,
            f"meaning {name}",
            f"{digest} {sys.hexversion}",
            partial(meaning, files, name),
        )
        for name, digest in digests.items()
        if files.digest(name) == digest
    }
    return {name: digest for name, digest in found.items() if digest}


def use_version(
    view: View, kind: str, given: Pinned | str, outdated: Outdated | None = None
) -> str:
    """The version that new work really runs: the checkout's, but for any `outdated` modules."""
    version = _given(view, given) if isinstance(given, Pinned) else _current(view, kind, given)
    if outdated is not None:
        version = _as_loaded(view, view.facts.get(version), outdated)
    if is_retracted(view.facts, version):
        raise Refusal(
            "record_retracted",
            f"{label_of(view.facts, version)} ({short(version)}) was retracted",
            f"Correct its files, or run `rltrack reinstate {short(version)}`.",
        )
    return version


def _as_loaded(view: View, version: Record, outdated: Outdated) -> str:
    if not (loaded := loaded_otherwise(view, version, outdated)):
        return version.id
    from rltrack.records.models.versions import Benchmark, Environment

    if None in loaded.values():
        raise loaded_before_edit(version, loaded)
    model = Environment if version.kind == "env" else Benchmark
    pins = {
        part: {name: loaded.get(name, pinned) for name, pinned in version.body[part].items()}
        for part in ("files", "packages")
    }
    body = model.checked(version.body | pins)
    path = next(iter(spec_paths(view.checkout.declarations(version.id))), None)
    older = register(view, Pinned(body, path)).id
    notify(
        f"this process still runs {', '.join(loaded)} as it was before it changed, so this is"
        f" recorded on the earlier {label_of(view.facts, older)} ({short(older)}). {RESTART}"
    )
    return older


def _given(view: View, pinned: Pinned) -> str:
    """A script that names its spec file would otherwise start a new version without a word."""
    registered = register(view, pinned)
    if registered.created and pinned.path and len(declared_in(view, pinned.path)) > 1:
        notify(f"{registered.name} changed, so it is now {short(registered.id)}")
    return registered.id


def _current(view: View, kind: str, reference: str) -> str:
    found, checkout = candidates(view, reference, [kind]), view.checkout
    matching = [version for version in found if not checkout.drift(version)]
    if len(matching) > 1:
        matching = [v for v in matching if not is_retracted(view.facts, v)] or matching
    if len(matching) > 1:
        raise ambiguous(view, reference, matching)
    if matching:
        if not any(checkout.declared_here(matching[0])):
            paths = filter(checkout.files.digest, spec_paths(checkout.declarations(matching[0])))
            _declare(view, matching[0], next(paths, None))
        return matching[0]
    latest = max(found, key=lambda v: [declared.time for declared in checkout.declarations(v)][-1:])
    changed = ", ".join(pin.what for pin in checkout.drift(latest))
    name = view.facts.get(latest).body["name"]
    wanted = reference.strip()
    for given in view.facts.names(found).values():  # Those given by `rename`.
        if wanted == given or wanted.startswith(f"{given}@"):
            wanted = name + wanted.removeprefix(given)
            break
    if wanted == name or wanted.startswith(f"{name}@"):
        pinned = checkouts_version(view, [latest, *found])
        spec = pinned.body.spec if pinned else None
        if pinned and spec and wanted in (spec.name, f"{spec.name}@{spec.version}"):
            registered = register(view, pinned)
            notify(f"{name} changed ({changed}), so it is now {short(registered.id)}")
            return registered.id
    elif checkout.state(latest) == "current":
        return latest  # Equated with the checkout's.
    raise mutated(view, latest)


def mutated(view: View, version: str) -> Refusal:
    record = view.facts.get(version)
    changed = [pin.what for pin in view.checkout.drift(version)]
    return Refusal(
        f"{NOUNS[record.kind]}_was_mutated",
        f"{record.body['name']}@{version_of(record)} ({short(version)}) no longer matches this"
        f" checkout: {', '.join(changed)}",
        "Undo the change, or give the spec file to use the version that is here now.",
        {"id": version, "files": changed},
    )


def checkouts_version(view: View, versions: list[str]) -> Pinned | None:
    """What these versions have become here, or None if their spec files are gone."""
    files, first = view.checkout.files, view.facts.get(versions[0])
    paths = [path for each in versions for path in spec_paths(view.checkout.declarations(each))]
    if not paths:
        return pin(files, first.kind, first.body["spec"], first.body["name"], None)
    for path in paths:
        if (data := files.read(path)) is not None:
            return pin(files, first.kind, parse_document(data, path), path, path)
    return None
