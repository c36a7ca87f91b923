"""The smallest ordered plan of recorded commands that makes stale results current."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from rltrack.graph.provenance import Provenance
from rltrack.records.documents import FORMATS, parse_document
from rltrack.records.record import Record, kind_of
from rltrack.records.refusals import BadInput
from rltrack.records.scrub import HOST
from rltrack.records.secret_text import REDACTED
from rltrack.tracker.checkpoints import makers
from rltrack.tracker.consent import is_own
from rltrack.tracker.labels import label_of, names
from rltrack.tracker.pins import VERSION_KINDS, Pinned
from rltrack.tracker.registration import checkouts_version
from rltrack.tracker.replacements import Replacements
from rltrack.tracker.run_settings import opening_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.standing import causes, marks
from rltrack.tracker.view import View

SAME_BYTES = (
    "the new weights equal the old, so they are still stale. Check that the change reaches the"
    " command; if it makes no difference, run `rltrack env equate ENV --reason TEXT`"
)
_BY_HAND = {
    "run": "it has no recorded command; `run exec` records one",
    "eval": "it has no recorded command; `eval exec` records one",
    "checkpoint": "no recorded command made it",
}


@dataclass
class Step:
    """`id` is the stale result's, and `replaced_by` the new one's, once that is made."""

    id: str
    kind: str
    name: str
    command: str | None  # As one would type it.
    is_own: bool  # Whether this clone recorded that.
    after: list[str]  # The steps that it needs.
    seconds: float | None  # What it took before, if that is known.
    status: str = "planned"
    reason: str | None = None
    replaced_by: str | None = None
    replaced_by_name: str | None = None
    folder: str | None = None  # Its job's.
    checkpoints: list[str] = field(default_factory=list)  # Where the new weights are.


@dataclass
class Manual:
    id: str
    kind: str
    name: str
    reason: str


class Planner:
    def __init__(self, view: View) -> None:
        self._view, self._facts = view, view.facts
        found = causes(view)
        self.marked = marks(view, found)
        self.replacements = Replacements(view, self.marked)
        self.steps: dict[str, Step] = {}
        self.manual: dict[str, Manual] = {}
        self.commands: dict[str, Record] = {}  # For each step, the record that holds its command.
        self.inputs: set[str] = set()  # What the sweeps of these runs send to their arms.
        self.versions: dict[str, Pinned | str | None] = {}  # What each has become here.
        self._trials = {trial.body["run"] for trial in view.facts.of_kind("trial")}
        self._graph = Provenance(view.facts, found["stale"], "downstream")
        stale = {
            result
            for result in self._graph.reached
            if self.marked.get(result) == "stale" and kind_of(result) not in VERSION_KINDS
        }
        self._names = names(view.facts, stale)
        self._due = stale - self.replacements.among(stale)
        ordered = sorted(self._due, key=lambda i: (kind_of(i) != "sweep", self._names[i], i))
        needs = {result: self._needs(result) for result in ordered}
        for result in _in_order(needs):
            self._consider(self._facts.get(result), needs[result])

    def _needs(self, result: str) -> list[str]:
        """Weights stand for the runs that made them, or for those runs' successors."""
        needed = []
        if kind_of(result) == "run":
            needed += [str(arm.source("arm")) for arm in self._facts.about(result, "arm")]
        if kind_of(result) == "sweep":
            needed += self._facts.get(result).sources("cites")
        for each in self._graph.inputs(result):
            needed += [each, *(makers(self._view, each) if kind_of(each) == "checkpoint" else ())]
        heirs = (self.replacements.successors.get(each, each) for each in needed)
        return sorted({each for each in heirs if each in self._due and each != result})

    def _consider(self, result: Record, needs: list[str]) -> None:
        name, held_up = self._names[result.id], [i for i in needs if i in self.manual]
        made_by = makers(self._view, result.id) if result.kind == "checkpoint" else []
        if made_by and all(kind_of(i) == "run" for i in made_by):
            return  # It goes with its run.
        is_arm = any(kind_of(each) == "sweep" and each in self.steps for each in needs)
        if is_arm and run_state(self._facts, result.id).status != "finished":
            return  # It is planned anew with its sweep.
        reason = self._why_manual(result)
        if reason is None and held_up and result.kind != "sweep":
            reason = f"it rests on {self._names[min(held_up)]}, which is manual"
        if reason is None and not needs and (weights := self._made_again(result.id)):
            reason = f"it rests on {self._names[weights]}: {SAME_BYTES}"
        if reason:
            self.manual[result.id] = Manual(result.id, result.kind, name, reason)
            return
        for arm in self._facts.about(result.id, "arm"):
            self.inputs.update(self._facts.get(str(arm.source("arm"))).body["inputs"])
        holder = self.commands[result.id]
        command = holder.body["command"]
        self.steps[result.id] = Step(
            result.id,
            result.kind,
            name,
            command and (shlex.join(command) if result.kind == "sweep" else _spelled(command)),
            not command or is_own(self._view.repository, holder.id),
            [each for each in needs if each in self.steps],
            self._seconds(result, holder),
        )

    def _made_again(self, result: str) -> str | None:
        """Stale weights among its inputs that a refresh has since made byte for byte."""
        for each in self._graph.inputs(result):
            if kind_of(each) == "checkpoint" and self.marked.get(each) == "stale":
                made_by = makers(self._view, each)
                if any(self.replacements.successors.get(run) in made_by for run in made_by):
                    return each
        return None

    def _why_manual(self, result: Record) -> str | None:
        if result.kind not in ("run", "eval", "sweep"):
            return _BY_HAND.get(result.kind, "it has no recorded command")
        if result.id in self._trials:
            return "it is a study's job, which runs only its candidate's code, under its budget"
        holder = result
        if result.kind == "run":
            state = run_state(self._facts, result.id)
            if state.status != "finished":
                return f"it did not finish ({state.status})"
            holder = opening_of(self._facts, state)
            if holder is not result and holder.kind == "resume" and holder.body["from_step"] != 0:
                return "it was resumed, so no one command made it"
        self.commands[result.id] = holder
        if result.kind != "sweep":
            if not (command := holder.body["command"]) or not result.body["command"]:
                return _BY_HAND[result.kind]
            if reason := _why_unrunnable(command) or self._changed_config(result, command):
                return reason
        for edge in result.edges:
            if kind_of(edge.source) in VERSION_KINDS and not self._version_here(edge.source):
                return (
                    f"the spec of {label_of(self._facts, edge.source)} is gone, invalid or renamed"
                )
        return None

    def _version_here(self, version: str) -> Pinned | str | None:
        if version not in self.versions:
            self.versions[version] = version
            if self._view.checkout.drift(version):
                try:
                    now = checkouts_version(self._view, [version])
                except BadInput:
                    now = None
                is_same = now and now.body.name == self._facts.get(version).body["name"]
                self.versions[version] = now if is_same else None
        return self.versions[version]

    def _changed_config(self, run: Record, command: dict[str, Any]) -> str | None:
        """The new run would be recorded with one configuration, and train with another."""
        from rltrack.tracker.run_inputs import stored_form

        config = run.body.get("config")
        for argument in command["arguments"] if config else ():
            path = os.path.join(command["folder"], argument.rpartition("=")[2])
            if path.lower().endswith(tuple(FORMATS)):
                try:
                    now = parse_document(self._view.checkout.files.read(path) or b"", path)
                except BadInput:
                    continue
                if config and now.keys() == config.keys() and stored_form(now) != config:
                    return f"{os.path.normpath(path)} no longer holds its configuration"
        return None

    def _seconds(self, result: Record, holder: Record) -> float | None:
        if result.kind != "run":
            return 0.0 if result.kind == "sweep" else result.body.get("seconds")
        try:
            began, ended = (
                datetime.fromisoformat(event.time)
                for event in (holder, run_state(self._facts, result.id).last)
            )
            return max((ended - began).total_seconds(), 0.0)
        except (ValueError, TypeError):
            return None


def _in_order(needs: dict[str, list[str]]) -> list[str]:
    """Two clones' records can close a loop, which is then cut where it is found."""
    while True:
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            needs[error.args[1][1]].remove(error.args[1][0])


def _why_unrunnable(command: dict[str, Any]) -> str | None:
    def lost(text: str) -> bool:
        return command["is_redacted"] and (REDACTED in text or HOST in text)

    if any(map(lost, [*command["arguments"], *command["watch"], *command["checkpoints"]])):
        return "a secret or a host's name was taken out of its command"
    unset = [n for n, value in command["variables"].items() if lost(value) and n not in os.environ]
    return f"its command needs the variable {unset[0]}, which is not set" if unset else None


def _spelled(command: dict[str, Any]) -> str:
    """With all that bears on what it does."""
    move = [] if command["folder"] == "." else [f"cd {shlex.quote(command['folder'])} &&"]
    settings = [f"{shlex.quote(n)}={shlex.quote(v)}" for n, v in command["variables"].items()]
    return " ".join([*move, *settings, shlex.join(command["arguments"])])
