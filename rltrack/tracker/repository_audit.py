"""Auditing a folder of RL code, and writing down what was found. It needs no store."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.formats.audit.card import CONFIRMATIONS, Subject, consensus_card
from rltrack.formats.audit.findings import CATEGORIES, CONFIDENCES, Command, Finding
from rltrack.formats.audit.scan import read_files, source_files
from rltrack.formats.audit.text_files import command
from rltrack.records.refusals import BadInput, NotFound
from rltrack.records.scrub import scrub_label
from rltrack.store.git import run_git
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Fields
from rltrack.tracker.workspace import Workspace

DEFAULT_OUT = "rltrack-audit"
_OF_THE_TASK = ("environment", "reward", "termination", "curriculum", "randomization")


@dataclass
class Audit:
    """`card` and `spec_file` are the files that hold them, or None if nothing was written."""

    folder: str
    files: int
    findings: list[Finding]
    commands: list[Command]
    unread: list[Fields]
    spec: dict[str, Any]
    missing: list[str]  # The confirmations that only the user can give.
    card: str | None
    spec_file: str | None


def audit(
    folder: Reference = ".",
    *,
    out: Reference | None = DEFAULT_OUT,
    goal: str | None = None,
    train_commands: Sequence[str] = (),
    eval_commands: Sequence[str] = (),
    processes: int = 1,
) -> Audit:
    """Read a folder of RL code without importing or running any of it.

    The consensus card and a draft environment spec go into the folder `out`, unless it is None.
    With several `processes`, it forks.
    """
    root = os.path.realpath(folder)
    if not os.path.isdir(root):
        raise NotFound(
            "not_found", f"{os.fspath(folder)!r} is not a folder", "Name the folder of the RL code."
        )
    prefix, passed_over = _place_in_git(root)
    passed_over |= {DEFAULT_OUT, os.path.relpath(os.path.realpath(out or root), root)}
    paths, reports = source_files(root, passed_over)
    reports += read_files(root, paths, processes)
    findings = sorted(
        (finding for report in reports for finding in report.found.values()),
        key=lambda f: (
            CATEGORIES.index(f.category),
            CONFIDENCES.index(f.confidence),
            f.file,
            f.line,
        ),
    )
    commands = [
        command(role, text, None, None, "high")
        for role, given in (("train", train_commands), ("evaluate", eval_commands))
        for text in ([given] if isinstance(given, str) else given)
    ]
    commands += (each for report in reports for each in report.commands)
    subject = Subject(
        os.path.basename(root) or "task", goal and scrub_label(goal), findings, commands
    )
    spec, card, spec_file = _draft_spec(subject, prefix), None, None
    if out is not None:
        card = _write_beside(out, "card.md", consensus_card(subject))
        spec_file = _write_beside(out, "environment.json", json.dumps(spec, indent=2) + "\n")
    unread = [Fields(file=each.file, cause=each.unread) for each in reports if each.unread]
    missing = list(CONFIRMATIONS)
    return Audit(root, len(paths), findings, commands, unread, spec, missing, card, spec_file)


def audit_in(
    workspace: Workspace,
    folder: Reference = ".",
    *,
    out: Reference | None = DEFAULT_OUT,
    **options: Any,
) -> Audit:
    """`rltrack.audit`, with paths that start at the folder that was opened."""
    return audit(workspace.locate(folder), out=out and workspace.locate(out), **options)


def _place_in_git(root: str) -> tuple[str, set[str]]:
    """The folder's path from its checkout's root, and what git ignores in it. Empty outside git."""
    # A repository's own settings can name a program for git to run as its file monitor.
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    prefix, listed = (
        os.fsdecode(run_git(root, "-c", "core.fsmonitor=false", *asked, check=False).stdout)
        for asked in (("rev-parse", "--show-prefix"), ignored)
    )
    return prefix.removesuffix("\n"), {path.removesuffix("/") for path in listed.split("\0")}


def _draft_spec(subject: Subject, prefix: str) -> dict[str, Any]:
    def names(findings: Sequence[Finding]) -> list[str]:
        return sorted({each.name for each in findings})

    def is_source(finding: Finding) -> bool:
        """A config counts, though known only by its keys: a missed source hides stale results."""
        is_guess = finding.confidence == "low" and finding.file.endswith(".py")
        return finding.category in _OF_THE_TASK and finding.kind != "task" and not is_guess

    tasks = subject.of("environment", "task") or subject.of("environment", "class")
    terms = subject.of("reward", "term") or subject.of("reward", "function")
    return {
        "name": subject.name,
        "version": "1",
        "task_suite": names(tasks) or [subject.name],
        "reward_specification": {"terms": names(terms)},
        "sources": sorted({prefix + each.file for each in subject.findings if is_source(each)}),
    }


def _write_beside(folder: Reference, name: str, text: str) -> str:
    """Under the first name that is free, or that already holds this very text."""
    data, (stem, extension) = text.encode(errors="backslashreplace"), os.path.splitext(name)
    try:
        if os.path.basename(folder) == DEFAULT_OUT and os.path.islink(folder):
            # The audited repository may have put it there.
            raise OSError("it is a link")
        os.makedirs(folder, exist_ok=True)
        for number in itertools.count(1):
            path = os.path.abspath(
                os.path.join(folder, f"{stem}-{number}{extension}" if number > 1 else name)
            )
            if not os.path.lexists(path):
                with open(path, "xb") as file:
                    file.write(data)
                break
            if os.path.isfile(path) and os.path.getsize(path) == len(data):
                with open(path, "rb") as existing:
                    if existing.read() == data:
                        break
    except OSError as error:
        raise BadInput(
            "file_write_failed",
            f"cannot write in {os.fspath(folder)}: {error.strerror or error}",
            "Name another folder with --out, or write nothing with --dry-run.",
        ) from None
    return path
