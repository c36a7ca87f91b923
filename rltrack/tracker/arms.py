"""Making runs the arms of a sweep."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from rltrack.records.edges import Edge, about
from rltrack.records.record import Record, kind_of
from rltrack.records.refusals import Refusal
from rltrack.records.search_space import PlannedArm, arm_count, planned_arm
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.run_inputs import RunPlan
from rltrack.tracker.snapshots import UNKNOWN_CODE
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_ARM_NAME = re.compile(r"(.+)-arm-([1-9]\d{0,5})")


def named(view: View, name: str, kind: str) -> list[str]:
    found = view.facts.named(name)
    return [i for i in found if kind_of(i) == kind and not is_retracted(view.facts, i)]


def arm_of(sweep: Record, number: int) -> PlannedArm | None:
    return planned_arm(sweep.body, number) if number <= arm_count(sweep.body) else None


def arm_settings(sweep: Record, arm: PlannedArm) -> dict[str, Any]:
    """The fields of its run."""
    settings = {"algorithm": sweep.body["algorithm"], "seed": arm.seed, "group": arm.group}
    return {key: value for key, value in settings.items() if value is not None} | {
        "config": arm.config
    }


def add_arm(view: View, sweep: str, number: int, run: str) -> None:
    from rltrack.records.models.sweeps import Arm

    view.add_once(Arm(number=number), [about(run), Edge("arm", sweep, run)])


def unstarted_arm(view: View, name: str) -> Opening | None:
    """The arm that a new run of this name would be."""
    if not (match := _ARM_NAME.fullmatch(name)) or named(view, name, "run"):
        return None
    sweeps = [view.facts.get(each) for each in named(view, match[1], "sweep")]
    arm = arm_of(sweeps[0], int(match[2])) if len(sweeps) == 1 else None
    return Opening(sweeps[0], arm) if arm and arm.name == name else None


def require_arm(
    view: View, sweep: Record, arm: PlannedArm, given: dict[str, Any], env: str
) -> None:
    """What is given for an arm's run may add to its configuration, and change nothing."""
    planned = arm_settings(sweep, arm)
    differing = [k for k, v in planned.items() if k != "config" and given.get(k, v) != v]
    config = given.get("config") or {}
    differing += [name for name, value in arm.config.items() if config.get(name, value) != value]
    differing += [] if sweep.source("environment") in view.checkout.equated(env) else ["env"]
    if differing:
        raise Refusal(
            "arm_mismatch",
            f"{arm.name} is an arm of a sweep, planned with another {', '.join(differing)}",
            "Start it as it was planned, or give the run another name.",
            {"fields": differing},
        )


class Opening(NamedTuple):
    """A planned arm that a run is about to be, by taking its name."""

    sweep: Record
    arm: PlannedArm

    def plan(self, given: RunPlan) -> RunPlan:
        fields = arm_settings(*self) | given.fields
        fields["config"] = self.arm.config | fields["config"]
        return given._replace(env=given.env or self.sweep.source("environment"), fields=fields)

    def join(self, view: View, run: Record) -> None:
        require_arm(view, *self, run.body, str(run.source("trained_on", "env")))
        add_arm(view, self.sweep.id, self.arm.number, run.id)


def start_arm(workspace: Workspace, name: str) -> None:
    """As a run that no process owns, and whose code is not known."""
    from rltrack.tracker.runs import add_run

    workspace.write(lambda view: add_run(view, name, RunPlan(None, {}, {}, UNKNOWN_CODE)))
