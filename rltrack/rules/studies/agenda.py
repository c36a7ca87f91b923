"""The one next action of a study, or the rule that stops it."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import Body, scope_digest
from rltrack.rules.studies.finale import has_query_left, next_stage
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
        if record.body["intervention"] in INTERVENTIONS
        and not (campaign.decision(each) or each in campaign.reverted or each in campaign.withdrawn)
    ]
    kinds = {each: campaign.candidates[each].body["intervention"] for each in waiting}
    return sorted(
        waiting, key=lambda i: (not campaign.is_launched(i), INTERVENTIONS.index(kinds[i]))
    )


def refusal_of(campaign: Campaign, candidate: str) -> Body | None:
    """Its last validation's fault, unless the scope has changed since."""
    found = campaign.validation(candidate)
    if found and campaign.contract and found.body["scope"] == scope_digest(campaign.body):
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
    return not validation or validation.id not in campaign.approvals_citing("validation")


def next_action(campaign: Campaign) -> Next:
    name = campaign.name
    if missing := campaign.missing:
        verb = "plan" if campaign.status == "draft_blocked" else "approve"
        if verb == "approve" and campaign.unconfirmed:
            verb = "confirm"
        topics = f" {' '.join(campaign.unconfirmed)}" * (verb == "confirm")
        stop = Stop("approval_required", f"the contract lacks: {', '.join(missing)}")
        return _stopped(campaign, stop, f"study {verb} {name}{topics}")
    if campaign.treatments:
        return _in_finale(campaign)
    if due := baseline_due(campaign):
        return _launch(campaign, due, "the baseline comes first")
    waiting = queue(campaign)
    for candidate in waiting:
        if refusal_of(campaign, candidate):
            continue
        if campaign.is_launched(candidate) or not any(search_stops(campaign)):
            return _for_candidate(campaign, candidate)
    faults = [fault["code"] for each in waiting if (fault := refusal_of(campaign, each))]
    if stop_rule := next(search_stops(campaign), None):
        return _stopped(campaign, stop_rule, f"study finish {name}")
    if any(code in SCOPE_FAULTS for code in faults):
        stop = Stop("out_of_scope", "all that is left in the queue was refused")
    else:
        stop = Stop("no_candidates", "the queue holds nothing that can run")
    stop = stop._replace(reason=f"{stop.reason}; propose another candidate, or finish")
    return _stopped(campaign, stop, f"study finish {name}")


def _stopped(campaign: Campaign, stop: Stop, command: str) -> Next:
    return Next(campaign.name, "stop", stop.reason, f"rltrack {command}", stop.rule)


def _for_candidate(campaign: Campaign, candidate: str) -> Next:
    called = campaign.reference(candidate)

    def step(action: str, reason: str) -> Next:
        command = f"rltrack candidate {action} {called}"
        return Next(campaign.name, action, reason, command, candidate=called)

    if not campaign.is_validated(candidate):
        return step("validate", "its diff is unchecked against this scope and incumbent")
    if not isinstance(due := climb(campaign, candidate), Due):
        return step("decide", f"its {due.rung} rung gives a verdict")
    if lacks_approval(campaign, candidate):
        stop = Stop("approval_required", f"the study is supervised, and {called} is not approved")
        return _stopped(campaign, stop, f"study approve {campaign.name} --candidate {called}")
    return _launch(campaign, due, "it is first in the queue")


def _launch(campaign: Campaign, due: Due, reason: str) -> Next:
    called, rung = campaign.reference(due.candidate), due.rung["name"]
    command, cells = f"candidate launch {called} {EXECUTE}", campaign.cells(due.candidate, due.rung)
    if fault := next((cell.fault for cell in cells if cell.fault), None):
        rule = "finalist_failed" if campaign.treatments else "baseline_failed"
        return _stopped(campaign, Stop(rule, f"{called}: {fault['message']}"), command)
    is_trained = all(cell.attempt for cell in cells)
    if not is_trained and (stop := compute_stop(campaign, due.rung)):
        return _stopped(campaign, stop, f"study report {campaign.name}")
    return Next(campaign.name, "launch", reason, f"rltrack {command}", None, called, rung)


def _in_finale(campaign: Campaign) -> Next:
    name, stage = campaign.name, next_stage(campaign)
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
    return Next(name, stage.action, reason, f"rltrack {command}", None, called, stage.banks)
