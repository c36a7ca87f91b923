"""Pull requests: one spelling of each link, and what became of each."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rltrack.records.record import short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.credentials import credential_detected, line_of_credential
from rltrack.tracker.results import Listing, Written
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads, writes

_LONGEST_LINK = 2048
_URL = re.compile(r"(https?://[^/?#]+)([^#]*)(#.*)?", re.IGNORECASE)
_REQUEST = re.compile(r"/[^?]*/(?:pulls?|merge_requests|pull-requests|pullrequest)/\d+(?=[/?]|$)")


@dataclass
class OutcomeRow:
    id: str
    pull_request: str
    merged: bool
    time: str


@dataclass
class OutcomeRecorded(Written):
    pull_request: str
    merged: bool


def normal_link(link: str) -> str:
    """Episodes and outcomes meet on the link, so a request's tabs and comments are all one link."""
    text, hint = str(link).strip(), "Give its address, such as https://HOST/OWNER/NAME/pull/12."
    if not text:
        raise BadInput("empty_pull_request", "the pull request is empty", hint)
    if len(text) > _LONGEST_LINK or " " in text or not text.isprintable():
        raise BadInput("invalid_pull_request", "the pull request is not a link", hint)
    if line_of_credential(text):
        raise credential_detected("the link", "Give it without its user, password or token.")
    if not (url := _URL.fullmatch(text)):
        return text
    if request := _REQUEST.match(url[2]):
        return (url[1] + request[0]).lower()  # Forges ignore the case of owners and names.
    # Without a path, the fragment is all that tells one request from another.
    return url[1].lower() + (url[2].rstrip("/") or f"/{url[3] or ''}")


@reads
def outcomes(view: View) -> Listing[OutcomeRow]:
    """Every outcome that was not retracted, newest first."""
    return Listing(standing_outcomes(view)[::-1])


def standing_outcomes(view: View) -> list[OutcomeRow]:
    retracted = all_retracted(view.facts)
    return [
        OutcomeRow(each.id, each.body["pull_request"], each.body["merged"], each.time)
        for each in view.facts.of_kind("outcome")
        if each.id not in retracted
    ]


@writes
def record_outcome(view: View, pull_request: str, *, merged: bool) -> OutcomeRecorded:
    """Record whether a pull request was merged. Saying the same again adds nothing."""
    from rltrack.records.models.gates import Outcome

    body = Outcome.checked({"pull_request": normal_link(pull_request), "merged": merged})
    known = [each for each in standing_outcomes(view) if each.pull_request == body.pull_request]
    if contrary := [each for each in known if each.merged != merged]:
        raise outcome_conflict(contrary)
    written = Written(known[0].id, False) if known else view.add(body)
    return OutcomeRecorded(written.id, written.created, body.pull_request, merged)


def outcome_conflict(known: list[OutcomeRow]) -> Refusal:
    said = " and ".join(
        f"{'merged' if each.merged else 'not merged'} ({short(each.id)})" for each in known
    )
    return Refusal(
        "outcome_conflict",
        f"{known[0].pull_request} is recorded as {said}",
        "Retract the outcome that is wrong: `rltrack retract ID --reason TEXT`.",
        {"pull_request": known[0].pull_request, "ids": [each.id for each in known]},
    )
