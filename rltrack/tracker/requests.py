"""Carrying out the writes that were left by a process that had no store, or found it busy."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rltrack.records.edges import Edge, about
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.tracker.checkpoints import Weights, save, use_checkpoint
from rltrack.tracker.job_pins import pin_in_copy
from rltrack.tracker.labels import label_of
from rltrack.tracker.receipts import Machine, receipt_of, this_machine
from rltrack.tracker.registration import pin_or_name, use_version
from rltrack.tracker.run_inputs import pin_captured
from rltrack.tracker.run_settings import (
    SETTINGS,
    environments_of,
    input_of,
    opening_of,
    settings_of,
)
from rltrack.tracker.run_state import run_state
from rltrack.tracker.sealing import remove_spool
from rltrack.tracker.tickets import posted
from rltrack.tracker.view import View


def apply_requests(view: View, folder: str, run: str, attempt: int) -> None:
    """Each once. One that is refused is reported, and does not hold up the others."""
    for path in posted(folder, run, attempt):
        try:
            with open(path, "rb") as file:
                request = json.load(file)
            with _reported(view, request["kind"]):
                if request["kind"] == "checkpoint":
                    made_by, weights = [Edge("produced", run)], Weights(*request["weights"])
                    save(view, weights, made_by, step=request["step"], name=request["name"])
                else:
                    _add_addendum(view, run, attempt, request)
        except (ValueError, LookupError, TypeError):
            notify(f"skipped {path}, which is damaged")
        view.transaction.after_commit.append(partial(remove_spool, path))


def _add_addendum(view: View, run: str, attempt: int, said: dict[str, Any]) -> None:
    from rltrack.records.models.runs import Addendum

    record, known = view.facts.get(run), settings_of(view.facts, run)
    inputs, env = _inputs(view, said), str(record.source("trained_on", "env"))
    if "base" in inputs and record.source("policy") == record.source("base"):
        inputs.setdefault("policy", inputs["base"])  # Unless the command line named one apart.
    _report_other_inputs(view, run, attempt, inputs)
    if "machine" in said and "receipt" not in said:
        used = (view.facts.get(each) for each in (env, inputs.get("trained_on", env)))
        packages = [name for each in used for name in each.body["packages"]]
        # Variables that a script or its launcher sets come back with the code, and are no drift.
        command = opening_of(view.facts, run_state(view.facts, run)).body["command"] or {}
        variables = this_machine(command.get("variables", {})).variables
        machine = Machine(*said["machine"])._replace(variables=variables)
        said["receipt"] = receipt_of(machine, said.get("seed", known["seed"]), env, packages)
    news = {key: said.get(key) if said.get(key) != known[key] else None for key in SETTINGS}
    for key in ("algorithm", "seed", "group"):
        if None not in (news[key], known[key]):
            notify(f"the script gives the {key} {news[key]!r}, in place of {known[key]!r}")
    if attempt > 1 and news["config"] and known["config"] | news["config"] != known["config"]:
        notify("the script resumes with another config; the run still shows its first")
    edges = [Edge(role, end, run) for role, end in inputs.items() if end != record.source(role)]
    if edges or any(value is not None for value in news.values()):
        view.add_once(Addendum.checked({"attempt": attempt, **news}), [about(run), *edges])


def _report_other_inputs(view: View, run: str, attempt: int, inputs: dict[str, str]) -> None:
    """The training has happened, so it is too late to refuse. Verdicts count both."""
    facts = view.facts
    for role in ("base", "policy") if attempt == 1 else ():
        ours, theirs = inputs.get(role), input_of(facts, run, role)
        if ours and theirs and ours != theirs:
            notify(
                f"the script gives the {role} {label_of(facts, ours)}, in place of"
                f" {label_of(facts, theirs)}"
            )
    env = inputs.get("trained_on") if attempt > 1 else None
    if env and set(view.checkout.equated(env)).isdisjoint(environments_of(facts, run)):
        notify(f"the script resumes on {label_of(facts, env)}, so the curve mixes environments")


def _inputs(view: View, said: dict[str, Any]) -> dict[str, str]:
    """By edge type. One that cannot be used costs the script none of its other settings."""
    inputs: dict[str, str] = {}
    for role, weights in said.get("weights", {}).items():
        with _reported(view, f"{role} weights"):
            inputs[role] = use_checkpoint(view, Weights(*weights))
    with _reported(view, "environment"):
        if "captured" in said:
            from rltrack.tracker.simulators.capture import Captured

            pinned = pin_captured(view.workspace, Captured(*said["captured"]))
            files = {
                path: said["digests"].get(path, now) for path, now in pinned.body.files.items()
            }
            as_run = pinned._replace(body=pinned.body.model_copy(update={"files": files}))
            inputs["trained_on"] = use_version(view, "env", as_run)
        elif "env" in said:
            as_copied = pin_in_copy(view, said["copy"], said["env"]) if said.get("copy") else None
            wanted = as_copied or pin_or_name(view.workspace, "env", said["env"])
            inputs["trained_on"] = use_version(view, "env", wanted)
    return inputs


@contextmanager
def _reported(view: View, what: str) -> Iterator[None]:
    try:
        with view.transaction.step():
            yield
    except Refusal as refusal:
        notify(f"could not record the script's {what}: {refusal.message}")
