"""Gate environments: environments whose reward is a list of commands that must all exit with 0."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rltrack.records.models.gates import GateSpec
from rltrack.records.models.versions import Environment
from rltrack.records.record import Record, canonical
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub_label, scrub_spec
from rltrack.rules.credentials import credential_detected
from rltrack.tracker.consent import StoredCommands, note_own
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.labels import version_of
from rltrack.tracker.pins import Pinned, pin, spec_paths
from rltrack.tracker.registration import Registered, register, spec_document, use_version
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_UNQUOTED_HOME = re.compile(r"(?<!\S)~(?![^/\s])")


class Gates(NamedTuple):
    label: str
    spec: GateSpec

    @property
    def commands(self) -> StoredCommands:
        """Keyed by the commands alone, so that an edit to a pinned source asks nothing anew."""
        gates = self.spec.gates
        digest = hashlib.sha256(canonical([gate.command for gate in gates])).hexdigest()
        lines = [f"{gate.name}: {text}" for gate in gates for text in gate.command.split("\n")]
        return StoredCommands(f"gates-{digest}", self.label, lines)


class ChosenGates(NamedTuple):
    """The version that this checkout has, which may not be in the store yet."""

    gates: Gates
    pinned: Pinned
    was_given: bool  # As a spec, by this clone's user; otherwise it was only named.


class _Undo(Exception):
    pass


def register_gate_environment(workspace: Workspace, spec: Document) -> Registered:
    """Record a version of a gate environment. Its commands then run in this clone unasked."""
    chosen = _given(workspace, spec)

    def operation(view: View) -> Registered:
        note_own(view, chosen.gates.commands.key)
        return register(view, chosen.pinned)

    return workspace.write(operation)


def choose_gates(workspace: Workspace, env: Document) -> ChosenGates:
    """Writes nothing, so that a refusal that comes later leaves the store as it was."""
    spec = spec_document(workspace, env)
    given = None if spec is None else _given(workspace, spec)

    def look(view: View) -> ChosenGates:
        with contextlib.suppress(_Undo), view.transaction.step():
            wanted = given.pinned if given else str(env)
            version = view.facts.get(use_version(view, "env", wanted))
            paths = spec_paths(view.checkout.declarations(version.id))
            path = next(filter(view.checkout.files.digest, paths), None)
            raise _Undo
        pinned = Pinned(Environment.checked(version.body), path)
        return given or ChosenGates(gates_of(version), pinned, False)

    return workspace.write(look)


def use_gates(view: View, chosen: ChosenGates) -> str:
    if chosen.was_given:
        note_own(view, chosen.gates.commands.key)
    return use_version(view, "env", chosen.pinned)


def require_pinned(
    gates: Gates, pins: Mapping[str, str], digest_in_candidate: Callable[[str], str | None]
) -> None:
    """Otherwise a candidate could pass by rewriting the script that checks it."""
    if changed := sorted(path for path in pins if digest_in_candidate(path) != pins[path]):
        others = f" and {len(changed) - 1:,} more" if len(changed) > 1 else ""
        raise Refusal(
            "candidate_changes_gates",
            f"the candidate does not hold the {changed[0]}{others} that {gates.label} pins,"
            " so its verdict would be that of other gates",
            "If ours are newer, commit them and merge them into it. If its own should count,"
            " check it out and run this again: they become a new version.",
            {"files": changed},
        )


def gates_of(version: Record) -> Gates:
    label = f"{version.body['name']}@{version_of(version)}"
    if "gates" not in version.body["spec"]:
        raise Refusal(
            "wrong_item_type",
            f"{label} is an environment without gates",
            "`rltrack episode env list` lists those that have them.",
        )
    return Gates(label, GateSpec.checked(version.body["spec"], label))


def _given(workspace: Workspace, spec: Document) -> ChosenGates:
    files, fields = WorktreeFiles(workspace.repository), load_document(workspace, spec, "spec")
    source, path = "the spec", None
    if not isinstance(spec, Mapping) and spec != "-":
        source, path = os.fspath(spec), files.relative(workspace.locate(spec))
    for gate in GateSpec.checked(fields, source).gates:
        _require_storable(gate.command, f"{source}: the command of the gate {gate.name!r}")
    pinned = pin(files, "env", fields, source, path)
    stored = pinned.body.spec
    gates = Gates(f"{stored.name}@{stored.version}", GateSpec.checked(stored.model_dump(), source))
    return ChosenGates(gates, pinned, True)


def _require_storable(command: str, where: str) -> None:
    """A spec is scrubbed before it is stored, and the stored command is the one that runs."""
    if scrub_label(command) != command:
        raise credential_detected(where, "Put it in a variable, and write $NAME in the command.")
    stored = scrub_spec({"command": command})["command"]
    home = os.path.expanduser("~")
    if stored != command and _UNQUOTED_HOME.sub(lambda _: home, stored) != command:
        raise BadInput(
            "invalid_gates",
            f"{where} names a home folder, which is never stored",
            "Write $HOME, or a path from the repository's root.",
        )
