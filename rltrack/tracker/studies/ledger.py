"""A study's ledger and its table of results. A missing number stays missing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rltrack.formats.spreadsheet_text import guarded
from rltrack.records.notices import printable
from rltrack.records.order import in_order
from rltrack.rules.studies.campaign import DEVELOPMENT, Attempt, Campaign, has_score

COLUMNS = (
    *("experiment", "commit", "parent", "train_seed", "requested_steps", "effective_steps"),
    *("dev_mean", "paired_lcb_delta", "truncated", "wall_seconds", "status", "description"),
)


def ledger(campaign: Campaign) -> Iterator[dict[str, Any]]:
    """Every record of the study and of its budget."""
    chains = [each for b in campaign.budgets for each in (b.grant, *b.events.values())]
    for record in in_order([campaign.study, *campaign.records, *chains]):
        entry = {"id": record.id, "kind": record.kind, "time": record.time}
        yield entry | {"author": record.event["author"], "body": record.body}


def results(campaign: Campaign) -> Iterator[dict[str, Any]]:
    """A row for each training job, and one for each candidate that never had any."""
    for candidate, record in campaign.candidates.items():
        decision, checked = campaign.decision(candidate), campaign.validation(candidate)
        decided, validated = decision.body if decision else {}, checked.body if checked else {}
        row = dict.fromkeys(COLUMNS) | {"experiment": record.body["name"]}
        row |= {"commit": campaign.commit(candidate), "parent": validated.get("base")}
        row["description"] = record.body["hypothesis"]
        if not campaign.is_launched(candidate) and (fault := validated.get("fault")):
            yield row | {"status": "refused", "description": fault["message"]}
        for attempt in campaign.attempts_of(candidate):
            found = _of_attempt(attempt)
            if attempt.launch.body["rung"] in ("screen", "replicate") and decision:
                found["paired_lcb_delta"] = decided["lower_bound"]
                is_kept = decided["verdict"] == "accepted"
                found.setdefault("status", "promote" if is_kept else "discard")
            yield row | {"status": attempt.launch.body["rung"]} | found


def _of_attempt(attempt: Attempt) -> dict[str, Any]:
    launch, judgment = attempt.launch.body, attempt.judgment(DEVELOPMENT)
    found = {"commit": launch["commit"], "train_seed": launch["seed"]}
    found |= {
        "requested_steps": launch["requested_steps"],
        "effective_steps": attempt.ended["steps"],
    }
    found["wall_seconds"] = attempt.ended["seconds"] and round(attempt.ended["seconds"], 3)
    if judgment and has_score(judgment):
        found |= {"dev_mean": judgment.body["score"], "truncated": False}
    elif fault := attempt.ended["fault"] or (judgment and judgment.body["fault"]):
        found |= {"status": "crash", "description": fault["message"]}
        found["truncated"] = fault["code"] == "judge_truncated" or None
    return found


def results_table(campaign: Campaign) -> str:
    def cell(column: str, value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else str(value).lower()
        # Commits are hex digits, which no spreadsheet runs.
        return value if column in ("commit", "parent") else guarded(printable(value))

    rows = ([cell(column, row[column]) for column in COLUMNS] for row in results(campaign))
    return "".join("\t".join(row) + "\n" for row in (COLUMNS, *rows))
