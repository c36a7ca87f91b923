"""Generations, promotion, approvals and approvers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.approvals
    import rltrack.tracker.approvers
    import rltrack.tracker.generations
    import rltrack.tracker.lineage
    import rltrack.tracker.promotion
    import rltrack.tracker.signing
else:
    rltrack = Deferred("rltrack")


class Governing(Workspace):
    register_generation = rltrack.tracker.generations.register_generation
    generation = rltrack.tracker.lineage.generation
    generations = rltrack.tracker.lineage.generations
    promote = rltrack.tracker.promotion.promote
    lineage = rltrack.tracker.lineage.lineage

    grant_approval = rltrack.tracker.approvals.grant_approval
    amend_approval = rltrack.tracker.approvals.amend_approval
    revoke_approval = rltrack.tracker.approvals.revoke_approval
    move_approval = rltrack.tracker.approvals.move_approval
    approval = rltrack.tracker.approvals.approval
    approvals = rltrack.tracker.approvals.approvals

    add_approver = rltrack.tracker.approvers.add_approver
    remove_approver = rltrack.tracker.approvers.remove_approver
    approvers = rltrack.tracker.approvers.approvers
    countersign = rltrack.tracker.approvers.countersign
    pin_approvers = rltrack.tracker.approvers.pin_approvers
    signing = rltrack.tracker.signing.signing
