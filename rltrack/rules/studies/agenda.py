"""The one next action of a study, or the rule that stops it."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import QUERY_CAPS, Body
from rltrack.rules.studies.finale import has_query_left, next_stage, void_finalist
from rltrack.rules.studies.ladder import Due, climb
from rltrack.rules.studies.stops import Stop, compute_stop, search_stops

CONFIRMATION = "RUN_CANDIDATE"
EXECUTE = f"--execute --confirm {CONFIRMATION}"
INTERVENTIONS = (
    *("instrumentation", "reward_parameters", "curriculum", "randomization", "reward_code"),
    *("generated_environment", "algorithm"),
)
SCOPE_FAULTS = ("out_of_scope", "protocol_changed", "metric_changed")


@dataclass
class Next:
    """With the action `stop`, `stop` names the rule, and `command` is a person's way on."""

    study: str
    action: str
    reason: str
    command: str
    stop: str | None = None
    candidate: str | None = None
    rung: str | None = None


def queue(campaign: Campaign) -> list[str]:
    """Undecided candidates: those under way, then by the order of interventions, then by age."""
    waiting = [
        each
        for each, record in campaign.candidates.items()
        if record.body["intervention"] in INTERVENTIONS and campaign.is_open(each)
    ]
    kinds = {each: campaign.candidates[each].body["intervention"] for each in waiting}
    return sorted(
        waiting, key=lambda i: (not campaign.is_launched(i), INTERVENTIONS.index(kinds[i]))
    )


def refusal_of(campaign: Campaign, candidate: str) -> Body | None:
    """Its last validation's fault, unless the scope has changed since."""
    found = campaign.validation(candidate)
    if found and campaign.contract and found.body["scope"] == campaign.scope:
        return found.body["fault"] or None
    return None


def baseline_due(campaign: Campaign) -> Due | None:
    unscored = (r for r in campaign.search_rungs if not campaign.is_scored(campaign.incumbent, r))
    return next((Due(campaign.incumbent, rung) for rung in unscored), None)


def lacks_approval(campaign: Campaign, candidate: str) -> bool:
    """In a supervised study, each candidate's validated diff needs an approval of its own."""
    if campaign.terms["mode"] == "autonomous" or candidate in campaign.line:
        return False
    validation = campaign.validation(candidate)
    return not validation or validation.id not in campaign.approved_validations


def contract_step(campaign: Campaign) -> Next:
    """What a study that is not approved needs first."""
    name, path = campaign.handle, campaign.study.body["path"]
    if campaign.is_edited:
        reason, command = f"{path} has changed since it was planned", f"study plan {name}"
    elif not campaign.contract:
        reason, command = f"fill in {path}, then plan it", f"study plan {name}"
    elif campaign.unwritten:
        reason = f"write {', '.join(campaign.unwritten)} in {path}, then plan it"
        command = f"study plan {name}"
    elif campaign.budget and campaign.budget.is_revoked:
        reason, command = "its approval was revoked, for good", f"study report {name}"
    elif topics := campaign.unconfirmed:
        reason = f"the user has yet to read and confirm {', '.join(topics)}"
        command = f"study confirm {name} {' '.join(topics)}"
    else:
        reason, command = "the user has yet to approve the contract", f"study approve {name}"
    return _stopped(campaign, Stop("approval_required", reason), command)


def next_action(campaign: Campaign) -> Next:
    name = campaign.handle
    if campaign.missing:
        return contract_step(campaign)
    if campaign.treatments:
        return _in_finale(campaign)
    if due := baseline_due(campaign):
        return _launch(campaign, due, "the baseline comes first")
    refused, stop_rule = {}, next(search_stops(campaign), None)
    for candidate in queue(campaign):
        if fault := refusal_of(campaign, candidate):
            refused[campaign.reference(candidate)] = fault["code"]
        elif campaign.is_launched(candidate) or not stop_rule:
            return _for_candidate(campaign, candidate)
    if stop_rule:
        return _stopped(campaign, stop_rule, f"study finish {name}")
    # Finishing cannot be undone, so it is not the command while the search could go on.
    rule = "out_of_scope" if set(refused.values()) & set(SCOPE_FAULTS) else "no_candidates"
    mend = f"mend and validate {next(iter(refused))}, " if refused else ""
    reason = f"the queue holds nothing that can run; {mend}propose a candidate, or `study finish`"
    stated = "--kind KIND --hypothesis TEXT --risk TEXT --decision-rule TEXT"
    return _stopped(campaign, Stop(rule, reason), f"candidate propose {name}/NAME {stated}")


def _stopped(campaign: Campaign, stop: Stop, command: str) -> Next:
    return Next(campaign.name, "stop", stop.reason, f"rltrack {command}", stop.rule)


def candidate_step(campaign: Campaign, candidate: str, action: str, reason: str) -> Next:
    called = campaign.reference(candidate)
    return Next(campaign.name, action, reason, f"rltrack candidate {action} {called}", None, called)


def _for_candidate(campaign: Campaign, candidate: str) -> Next:
    called = campaign.reference(candidate)
    if not campaign.is_validated(candidate):
        reason = "its diff is unchecked against this scope and incumbent"
        return candidate_step(campaign, candidate, "validate", reason)
    if not isinstance(due := climb(campaign, candidate), Due):
        return candidate_step(campaign, candidate, "decide", f"its {due.rung} rung gives a verdict")
    if lacks_approval(campaign, candidate):
        stop = Stop("approval_required", f"the study is supervised, and {called} is not approved")
        return _stopped(campaign, stop, f"study approve {campaign.handle} --candidate {called}")
    return _launch(campaign, due, "it is first in the queue")


def _launch(campaign: Campaign, due: Due, reason: str) -> Next:
    called, rung = campaign.reference(due.candidate), due.rung["name"]
    command, cells = f"candidate launch {called} {EXECUTE}", campaign.cells(due.candidate, due.rung)
    if fault := next((cell.fault for cell in cells if cell.fault), None):
        rule = "finalist_failed" if campaign.treatments else "baseline_failed"
        return _stopped(campaign, Stop(rule, f"{called}: {fault['message']}"), command)
    is_trained = all(cell.attempt for cell in cells)
    if not is_trained and (stop := compute_stop(campaign, due.rung)):
        return _stopped(campaign, stop, f"study report {campaign.handle}")
    return Next(campaign.name, "launch", reason, f"rltrack {command}", None, called, rung)


def _in_finale(campaign: Campaign) -> Next:
    name, stage = campaign.handle, next_stage(campaign)
    if void := void_finalist(campaign, *QUERY_CAPS):
        reason = f"the frozen artifact of {campaign.called(void)} rests on a retracted record"
        return _stopped(campaign, Stop("artifact_retracted", reason), f"study report {name}")
    if stage is None:
        return _stopped(campaign, Stop("finished", "every rung is done"), f"study report {name}")
    if stage.action == "launch":
        return _launch(campaign, Due(stage.candidate, stage.rung), "it is a finalist")
    called = campaign.reference(stage.candidate)
    if stage.action == "freeze":
        reason, command = "its artifact is fixed before any look", f"study freeze {name}"
    elif has_query_left(campaign, stage.candidate, stage.banks):
        reason, command = "its artifact is frozen", f"study query {called} --banks {stage.banks}"
    else:
        stop = Stop("queries_spent", f"no look at the {stage.banks} banks is left")
        return _stopped(campaign, stop, f"study report {name}")
    return Next(
        campaign.name, stage.action, reason, f"rltrack {command}", None, called, stage.banks
    )
