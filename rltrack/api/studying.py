"""Studies, and their candidates."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.execution.studies.launching
    import rltrack.execution.studies.querying
    import rltrack.execution.studies.running
    import rltrack.tracker.studies.candidates
    import rltrack.tracker.studies.contracts
    import rltrack.tracker.studies.decisions
    import rltrack.tracker.studies.reports
    import rltrack.tracker.studies.seals
    import rltrack.tracker.studies.series
    import rltrack.tracker.studies.views
else:
    rltrack = Deferred("rltrack")


class Studying(Workspace):
    studies = rltrack.tracker.studies.views.list_studies
    study_status = rltrack.tracker.studies.views.study_status
    study_next = rltrack.tracker.studies.views.study_next
    candidates = rltrack.tracker.studies.views.list_candidates
    reflect_on_rewards = rltrack.tracker.studies.series.reflect_on_rewards
    report_study = rltrack.tracker.studies.reports.report_study

    init_study = rltrack.tracker.studies.contracts.init_study
    plan_study = rltrack.tracker.studies.contracts.plan_study
    confirm_study = rltrack.tracker.studies.contracts.confirm_study
    approve_study = rltrack.tracker.studies.contracts.approve_study
    run_study = rltrack.execution.studies.running.run_study

    propose_candidate = rltrack.tracker.studies.candidates.propose_candidate
    validate_candidate = rltrack.tracker.studies.candidates.validate_candidate
    launch_candidate = rltrack.execution.studies.launching.launch_candidate
    decide_candidate = rltrack.tracker.studies.decisions.decide_candidate
    revert_candidate = rltrack.tracker.studies.candidates.revert_candidate

    seal_banks = rltrack.tracker.studies.seals.seal_banks
    finish_study = rltrack.tracker.studies.decisions.finish_study
    freeze_artifact = rltrack.execution.studies.querying.freeze_artifact
    query_banks = rltrack.execution.studies.querying.query_banks
    reveal_banks = rltrack.tracker.studies.seals.reveal_banks
