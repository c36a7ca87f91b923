"""Looking at loops."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from rltrack.rules.budget import charge_of
from rltrack.rules.ranking import passes
from rltrack.tracker.ancestry import Ancestry
from rltrack.tracker.approvals import ApprovalRow, approval_row
from rltrack.tracker.budgets import read_budget
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.local import writer_token
from rltrack.tracker.loop_lease import is_leased
from rltrack.tracker.loop_progress import Attempt, Progress
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Listing
from rltrack.tracker.scores import results_on
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Confirmation:
    """`status` is `pending`, `finished` or `failed`.

    `other_results` are of other weights on this benchmark: each was a chance to select on it.
    """

    benchmark: str
    label: str
    status: str
    score: float | None
    passed: bool | None
    other_results: int
    message: str | None


@dataclass
class LoopRow:
    """`status` is `running`, `interrupted`, `stopped`, `elsewhere` or `conflicted`."""

    id: str
    name: str
    status: str
    phase: str | None  # Under way, or next.
    reason: str | None  # Why it stopped.
    message: str | None
    promotions: int
    incumbent: Attempt


@dataclass
class LoopStatus(LoopRow):
    """`used` is this loop's share of the approval's compute, with any open reservation."""

    incumbent_name: str | None
    standing: str | None  # Of the incumbent, now: `void`, or its state in this checkout.
    attempts: list[Attempt]
    confirmation: Confirmation | None
    used: dict[str, int]
    approval: ApprovalRow


def is_elsewhere(view: View, progress: Progress) -> bool:
    """Whether another clone took the last step, and had not finished."""
    if progress.last is progress.loop or (progress.stop and not progress.job):
        return False
    return bool(progress.last.body["controller"] != writer_token(view.repository))


def _row(view: View, progress: Progress) -> LoopRow:
    stop = progress.stop.body if progress.stop else {}
    if progress.fork:
        status = "conflicted"
    elif is_leased(view.repository, progress.loop):
        status = "running"
    elif is_elsewhere(view, progress):
        status = "elsewhere"
    else:
        status = "stopped" if stop and not progress.job else "interrupted"
    upcoming = None if stop else progress.current.next_phase
    return LoopRow(
        progress.loop.id,
        name_of(view.facts, progress.loop.id),
        status,
        progress.job.body["phase"] if progress.job else upcoming,
        stop.get("code"),
        stop.get("message"),
        len(progress.gaps),
        progress.incumbent,
    )


@reads
def loops(view: View) -> Listing[LoopRow]:
    """Every loop, oldest first."""
    return Listing([_row(view, Progress(view.facts, each)) for each in view.facts.of_kind("loop")])


@reads
def loop_status(view: View, loop: Reference) -> LoopStatus:
    """A loop's attempts, what they cost, and why it stopped."""
    facts = view.facts
    progress = Progress(facts, facts.get(resolve(view, loop, "loop")))
    budget, standing = read_budget(facts, progress.approval), None
    if head := progress.incumbent.generation:
        link = Ancestry(view, [head], tolerant=True).links.get(head)
        standing = link.state if link and not link.fault else "void"
    events = budget.events.values()
    ends = {e.source("cites", "spend"): e.body for e in events if e.kind == "settlement"}
    used: Counter[str] = Counter()
    for paid in (e for e in events if e.body.get("purpose") == progress.loop.id):
        amounts = paid.body["amounts"]
        used.update(charge_of(amounts, ends[paid.id]) if paid.id in ends else amounts)
    return LoopStatus(
        **vars(_row(view, progress)),
        incumbent_name=head and name_of(facts, head),
        standing=standing,
        attempts=progress.attempts,
        confirmation=_confirmation(view, progress),
        used=dict(+used),
        approval=approval_row(view, budget),
    )


def _confirmation(view: View, progress: Progress) -> Confirmation | None:
    if (benchmark := progress.loop.source("cites", "benchmark")) is None:
        return None
    step, criteria = progress.confirmation, view.facts.get(benchmark).body["spec"]["pass_criteria"]
    score = step.body["metrics"].get("score") if step else None
    own = step.sources("cites", "eval") if step else []
    return Confirmation(
        benchmark,
        label_of(view.facts, benchmark),
        step.body["status"] if step else "pending",
        score,
        None if score is None else passes(score, criteria),
        sum(result.id not in own for result in results_on(view, benchmark)),
        step.body["message"] if step else None,
    )
