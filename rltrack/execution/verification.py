"""Checking a run's receipt against this machine and checkout."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from rltrack.execution.interpreter import machine_of, require_program
from rltrack.execution.launch import StrPath
from rltrack.execution.training import interpreter_slot
from rltrack.records.record import short
from rltrack.records.refusals import Refusal
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.labels import name_of
from rltrack.tracker.local import remember
from rltrack.tracker.receipts import Difference, differences, receipt_of, this_machine
from rltrack.tracker.references import Reference, candidates, resolve
from rltrack.tracker.run_settings import environments_of, latest_receipt, opening_of, settings_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Verified:
    id: str
    name: str
    attempt: int
    receipt: dict[str, Any]
    differences: list[Difference]  # Always empty, since drift is refused.


def verify_run(
    workspace: Workspace,
    run: Reference,
    *,
    receipt: Document | None = None,
    python: StrPath | None = None,
) -> Verified:
    """Refuse, naming each field, if the last attempt's receipt differs from what is here now.

    `receipt` compares with that document instead, and `python` with that interpreter's libraries.
    """
    from rltrack.records.models.runs import Receipt

    given = None if receipt is None else load_document(workspace, receipt, "receipt")
    given = given if given is None else Receipt.checked(given).model_dump()
    folder = workspace.locate(".")
    chosen = None if python is None else require_program(os.fspath(python), folder, os.environ)

    def operation(view: View) -> Verified:
        state = run_state(view.facts, run_id := resolve(view, run, "run"))
        name, recorded = name_of(view.facts, run_id), latest_receipt(view.facts, state)
        if recorded is None:
            raise Refusal(
                "receipt_unrecorded",
                f"{name} has no receipt",
                "`run exec` and `start_run` capture one; `run start` takes one with --receipt.",
            )
        env = str(state.run.source("trained_on", "env"))
        if given is None:
            ran = opening_of(view.facts, state).body["command"]
            slot = interpreter_slot(run_id, state.attempt)
            used = chosen or (ran and remember(view.repository, slot, "", lambda: None))
            variables = dict(os.environ)
            machine = machine_of(used, folder, variables) if used else this_machine()
            if ran:  # A repeat would set these again. They are compared, and given to no process.
                variables |= {
                    k: v for k, v in ran["variables"].items() if k in ran["variables_set"]
                }
                machine = this_machine(variables)._replace(versions=machine.versions)
            seed = settings_of(view.facts, run_id)["seed"]
            now = receipt_of(machine, seed, env, recorded["library_versions"])
            now["environment_version"] = _environments_here(view, run_id) or short(env)
        else:
            now = given | {"environment_version": _version(view, given["environment_version"], env)}
        was = recorded | {"environment_version": short(env)}
        if drifted := differences(was, now):
            raise Refusal(
                "receipt_mismatch",
                f"{name} would not repeat here: {'; '.join(map(str, drifted))}",
                "Restore what is listed before you repeat or resume it.",
                {
                    "id": run_id,
                    "fields": [each.field for each in drifted],
                    "differences": [vars(each) for each in drifted],
                },
            )
        return Verified(run_id, name, state.attempt, recorded, [])

    return workspace.read(operation)


def _environments_here(view: View, run: str) -> str | None:
    """What has changed in the run's environments, if anything has."""
    used = environments_of(view.facts, run)
    changed = (view.checkout.drift(env) for env in used if view.checkout.state(env) != "current")
    pins = sorted({pin.what for pins in changed for pin in pins})
    return f"changed ({', '.join(pins)})" if pins else None


def _version(view: View, reference: str, env: str) -> str:
    """A receipt may name the run's environment in any way that a command may."""
    try:
        return short(env) if env in candidates(view, reference, ["env"]) else reference
    except Refusal:
        return reference
