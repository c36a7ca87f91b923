"""Carrying out the writes that were left by a process that had no store, or found it busy."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

from rltrack.records.edges import Edge, about
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.tracker.checkpoints import Weights, save, use_checkpoint
from rltrack.tracker.receipts import Machine, receipt_of
from rltrack.tracker.registration import pin_or_name, use_version
from rltrack.tracker.run_inputs import spec_of
from rltrack.tracker.run_settings import SETTINGS, settings_of
from rltrack.tracker.sealing import remove_spool
from rltrack.tracker.tickets import posted
from rltrack.tracker.view import View


def apply_requests(view: View, folder: str, run: str, attempt: int) -> None:
    """Each once. One that is refused is reported, and does not hold up the others."""
    for path in posted(folder, run, attempt):
        try:
            with open(path, "rb") as file, view.transaction.step():
                request = json.load(file)
                if request["kind"] == "checkpoint":
                    made_by, weights = [Edge("produced", run)], Weights(*request["weights"])
                    save(view, weights, made_by, step=request["step"], name=request["name"])
                else:
                    _add_addendum(view, run, attempt, request)
        except Refusal as refusal:
            notify(f"the run's {request['kind']} was not recorded: {refusal.message}")
        except (ValueError, LookupError, TypeError):
            notify(f"skipped {path}, which is damaged")
        view.transaction.after_commit.append(partial(remove_spool, path))


def _add_addendum(view: View, run: str, attempt: int, said: dict[str, Any]) -> None:
    from rltrack.records.models.runs import Addendum

    record, known = view.facts.get(run), settings_of(view.facts, run)
    env = str(record.source("trained_on", "env"))
    inputs = {
        role: use_checkpoint(view, Weights(*w)) for role, w in said.get("weights", {}).items()
    }
    inputs |= {"policy": inputs["base"]} if "base" in inputs and "policy" not in inputs else {}
    if "captured" in said:
        from rltrack.tracker.simulators.capture import Captured

        said["env"] = spec_of(view.workspace, Captured(*said["captured"]))
    if "env" in said:
        inputs["trained_on"] = use_version(
            view, "env", pin_or_name(view.workspace, "env", said["env"])
        )
    if "machine" in said and "receipt" not in said:
        packages = view.facts.get(inputs.get("trained_on", env)).body["packages"]
        packages = [*packages, *view.facts.get(env).body["packages"]]
        seed = said.get("seed", known["seed"])
        said["receipt"] = receipt_of(Machine(*said["machine"]), seed, env, packages)
    news = {key: said.get(key) if said.get(key) != known[key] else None for key in SETTINGS}
    for key in ("algorithm", "seed", "group"):
        if None not in (news[key], known[key]):
            notify(f"the script gives the {key} {news[key]!r}, in place of {known[key]!r}")
    edges = [Edge(role, end, run) for role, end in inputs.items() if end != record.source(role)]
    if edges or any(value is not None for value in news.values()):
        view.add_once(Addendum.checked({"attempt": attempt, **news}), [about(run), *edges])
