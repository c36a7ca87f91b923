"""Where a loop stands, from the chain of its steps and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field

from rltrack.records.record import Record
from rltrack.rules.stops import Setback
from rltrack.store.facts import Facts


@dataclass
class Attempt:
    """`outcome` is `open`, `root`, `promoted`, `rejected` or `failed`.

    `parent_sha256` is of the weights that collected the data, and that training started from.
    """

    number: int
    outcome: str = "open"
    code: str | None = None
    message: str | None = None
    generation: str | None = None
    run: str | None = None
    parent_sha256: str | None = None
    data_sha256: str | None = None
    data: str | None = None
    sha256: str | None = None
    checkpoint: str | None = None
    held_out_score: float | None = None
    proxy_score: float | None = None
    gap: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    crashes: int = 0

    @property
    def next_phase(self) -> str:
        if self.held_out_score is not None:
            return "promote"
        if self.generation:
            return "evaluate"
        return "train" if self.run or self.number == 0 else "collect"


class Progress:
    def __init__(self, facts: Facts, loop: Record) -> None:
        self.loop = self.last = loop
        self.approval = str(loop.source("cites", "approval"))
        self.attempts = [Attempt(0, generation=loop.source("cites", "generation"))]
        self.incumbent = self.attempts[0]
        if base := loop.source("cites", "checkpoint"):
            self.incumbent.sha256 = facts.get(base).body["sha256"]
            self.incumbent.checkpoint = loop.body["base"]
        self.gaps: list[float] = []
        self.setbacks: list[Setback] = []  # Since the last promotion or retry.
        self.job: Record | None = None  # Started, and not settled.
        self.stop: Record | None = None
        self.confirmation: Record | None = None  # Of the incumbent, if it was tried.
        self.fork: list[str] = []
        self.catch_up(facts)

    @property
    def name(self) -> str:
        return str(self.loop.body["name"])

    @property
    def current(self) -> Attempt:
        """The one that is under way, or else the one that would come next."""
        last = self.attempts[-1]
        return last if last.outcome == "open" else Attempt(last.number + 1)

    def later_steps(self, facts: Facts) -> list[Record]:
        following = facts.holding_edges_from(self.last.id, "follows")
        return [s for s in following if s.kind == "loop_step" and s.subject == self.loop.id]

    def catch_up(self, facts: Facts, controller: str | None = None) -> list[Record]:
        """Given a controller, only over its own steps. Returns those that it stopped short of."""
        while len(steps := self.later_steps(facts)) == 1:
            if controller not in (None, steps[0].body["controller"]):
                return steps
            self.last = steps[0]
            self._apply(steps[0])
        self.fork = [step.id for step in steps]
        return steps

    def _apply(self, step: Record) -> None:
        phase, status = step.body["phase"], step.body["status"]
        self.job = step if status == "started" else None
        if phase == "stop":
            self.stop = step
        elif phase == "retry":
            self.setbacks, self.stop = [], None
            if self.confirmation and self.confirmation.body["status"] == "failed":
                self.confirmation = None
        elif phase == "confirm":
            self.confirmation = step if status in ("finished", "failed") else None
        else:
            self.stop = None
            if (attempt := self.current) is not self.attempts[-1]:
                self.attempts.append(attempt)
            attempt.crashes += status == "crashed"
            if status == "finished":
                self._advance(attempt, step)
            elif status in ("failed", "rejected"):
                attempt.code, attempt.message = step.body["code"], step.body["message"]
                setback = Setback(status == "failed", str(attempt.code), str(attempt.message))
                self.setbacks.append(setback)
                if attempt.number:  # There is no going on without a root.
                    attempt.outcome = status

    def _advance(self, attempt: Attempt, step: Record) -> None:
        body, phase = step.body, step.body["phase"]
        attempt.code = attempt.message = None
        if phase == "collect":
            attempt.run, attempt.parent_sha256 = step.source("cites", "run"), body["weights_sha256"]
            attempt.data, attempt.data_sha256 = body["output"], body["output_sha256"]
            attempt.metrics |= body["metrics"]
        elif phase == "train":
            attempt.generation = step.source("cites", "generation")
            attempt.checkpoint, attempt.sha256 = body["output"], body["output_sha256"]
            attempt.metrics |= body["metrics"]
        elif phase == "evaluate":
            attempt.held_out_score = body["metrics"].get("held_out_score")
            attempt.proxy_score = body["metrics"].get("proxy_score")
            attempt.gap = body["metrics"].get("gap")
            if attempt.number == 0:
                attempt.outcome, self.setbacks = "root", []
        else:
            attempt.outcome, self.incumbent = "promoted", attempt
            self.gaps.append(attempt.gap or 0.0)
            self.setbacks, self.confirmation = [], None
