"""Every write that a loop's controller makes. Each step lands together with what it produced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rltrack.records.edges import Edge, about
from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.records.scrub import scrub, scrub_label
from rltrack.rules.budget import Budget, require_room
from rltrack.rules.promotion import Evidence, gap_of
from rltrack.rules.ranking import mean_score, saturated
from rltrack.rules.staleness import stands
from rltrack.rules.stops import Stop
from rltrack.tracker.ancestry import Ancestry, rulebook_of
from rltrack.tracker.budgets import PROMOTIONS, Purchase, change_budget, read_budget
from rltrack.tracker.checkpoints import Weights, save
from rltrack.tracker.evals import add_eval
from rltrack.tracker.generations import register_weighed
from rltrack.tracker.labels import label_of
from rltrack.tracker.local import writer_token
from rltrack.tracker.loop_plans import allowance_of, require_untouched
from rltrack.tracker.loop_progress import Progress
from rltrack.tracker.pins import Pinned
from rltrack.tracker.promotion import promote_and
from rltrack.tracker.receipts import Machine
from rltrack.tracker.references import checkpoint_id
from rltrack.tracker.reservations import reserve
from rltrack.tracker.retractions import all_retracted, is_retracted
from rltrack.tracker.run_inputs import RunPlan
from rltrack.tracker.run_metrics import append
from rltrack.tracker.run_state import run_state
from rltrack.tracker.runs import add_run
from rltrack.tracker.scores import results_on
from rltrack.tracker.sealing import add_finish
from rltrack.tracker.snapshots import Code
from rltrack.tracker.view import View
from rltrack.tracker.vouching import Vouching

_MESSAGE_LENGTH = 2000


class Trial(NamedTuple):
    """One evaluation that is due."""

    benchmark: Record
    seed: int | None


class Journal:
    def __init__(self, workspace: Vouching, loop: Record) -> None:
        self.workspace, self.loop = workspace, loop
        self._controller = writer_token(workspace.repository)
        self.progress = workspace.read(lambda view: Progress(view.facts, loop))
        self.env = self.get(str(loop.source("cites", "env")))
        grant = self.get(self.progress.approval)
        self.rulebook = workspace.read(lambda view: rulebook_of(view.facts, grant))
        self.judges = [self.get(self.rulebook.terms[role]) for role in ("held_out", "proxy")]
        self.final = loop.source("cites", "benchmark")

    def get(self, record_id: str) -> Record:
        return self.workspace.read(lambda view: view.facts.get(record_id))

    def catch_up(self) -> None:
        others = self.workspace.read(lambda v: self.progress.catch_up(v.facts, self._controller))
        if fork := self.progress.fork:
            raise Refusal(
                "loop_conflicted",
                f"two clones each carried {self.progress.name} on: {', '.join(map(short, fork))}",
                "Start a new loop, with the weights to keep as its `base`.",
                {"ids": fork},
            )
        if others:
            raise self._overtaken()

    def _overtaken(self) -> Refusal:
        return Refusal(
            "loop_held",
            f"another controller has taken {self.progress.name} over",
            "Watch it with `rltrack loop status`.",
        )

    def add(
        self, view: View, phase: str, status: str, cites: Iterable[str] = (), **fields: Any
    ) -> None:
        from rltrack.records.models.loops import LoopStep

        progress = self.progress
        if progress.later_steps(view.facts):
            raise self._overtaken()
        for key in fields.keys() & {"message", "code"}:
            text = scrub(str(fields[key])).encode(errors="replace").decode().strip()
            fields[key] = text[: _MESSAGE_LENGTH if key == "message" else 200] or None
        is_aside = phase in ("confirm", "stop", "retry")
        fields |= {"phase": phase, "status": status, "controller": self._controller}
        fields["attempt"] = (progress.attempts[-1] if is_aside else progress.current).number
        edges = [about(self.loop.id), Edge("follows", progress.last.id)]
        view.add(LoopStep.checked(fields), [*edges, *(Edge("cites", each) for each in cites)])

    def record(self, phase: str, status: str, cites: Iterable[str] = (), **fields: Any) -> None:
        """It costs nothing, yet goes through the home, so that clones cannot fork the chain."""
        change_budget(
            self.workspace,
            self.progress.approval,
            lambda view, _: self.add(view, phase, status, cites, **fields),
        )

    def stop(self, stop: Stop) -> None:
        known = self.progress.stop
        if not known or known.body["code"] != stop.reason:
            self.record("stop", "finished", code=stop.reason, message=stop.message)

    def require_standing(self, view: View, *, with_ancestry: bool = True) -> None:
        for version in (self.env.id, *(each.id for each in self.judges)):
            if (state := view.checkout.state(version)) != "current":
                raise _stale(f"{label_of(view.facts, version)} is {state} in this checkout")
        if self.loop.id in all_retracted(view.facts):  # `is_retracted` would scan all its steps.
            raise _stale("the loop was retracted")
        if with_ancestry and (head := self.progress.incumbent.generation):
            ancestry = Ancestry(view, [head])
            link, name = ancestry.links[head], ancestry.name(head)
            if link.fault:
                raise _stale(f"{name} is void: {link.fault.message}")
            if not stands(link.state):
                cause = label_of(view.facts, link.path[0])
                raise _stale(f"{name} rests on {cause}, which is {link.state}")

    def start(self, phase: str, digests: Mapping[str, str | None]) -> None:
        """Reserve a job's allowance, if the loop may go on."""
        progress = self.progress
        limits = self.workspace.read(lambda v: read_budget(v.facts, progress.approval).limits)
        if phase == "confirm":
            self.workspace.forget()  # Only the held-out benchmark was vouched for.

        def guard(view: View, budget: Budget) -> Purchase:
            self.require_standing(view, with_ancestry=phase in ("collect", "confirm"))
            if phase == "confirm":
                head = str(progress.incumbent.generation)
                require_untouched(view, str(self.final), self.rulebook.terms, head)
            else:
                require_room(budget, {PROMOTIONS: 1})  # Or its work could come to nothing.
            return Purchase(
                self.loop.id, lambda paid: self.add(view, phase, "started", [paid], **digests)
            )

        amounts = allowance_of(self.loop.body, phase, limits)
        reserve(self.workspace, progress.approval, amounts, [progress.last.id], guard)

    def trials(self, phase: str, sha256: str) -> list[Trial]:
        """Weights that were measured before are not scored again."""
        plan = self.rulebook.terms["plan"]
        seeds = plan["seeds"] if plan else self.loop.body["eval_seeds"] or [None]

        def due(view: View) -> list[Trial]:
            found = []
            for each in [view.facts.get(str(self.final))] if phase == "confirm" else self.judges:
                results = _results(view, each.id, sha256)
                done = {r.body["seed"] for r in results if r.body["evidence"] == "measured"}
                found += [Trial(each, seed) for seed in dict.fromkeys(seeds) if seed not in done]
            return found

        return self.workspace.read(due)

    def add_run(
        self, view: View, metrics: Mapping[str, float], code: Code, machine: Machine | None
    ) -> str:
        from rltrack.metrics.points import Points, as_column, series_key
        from rltrack.records.models.versions import Environment

        body, number = self.loop.body, self.progress.current.number
        policy = checkpoint_id(str(self.progress.incumbent.sha256))
        fields = {"config": body["config"], "seed": body["seed"], "evidence": "measured"}
        # By its content, since the job ran on that whatever the checkout holds by now.
        has_drifted = view.checkout.drift(self.env.id)
        env = Pinned(Environment.checked(self.env.body), None) if has_drifted else self.env.id
        plan = RunPlan(env, {"policy": Weights(policy)}, fields, code, machine)
        run = add_run(view, f"{body['name']}-collect-{number}", plan, may_rename=True).id
        points = [
            (series_key(name), Points(as_column([number]), as_column([value]), None))
            for name, value in metrics.items()
        ]
        append(self.workspace, run, points, None)
        add_finish(view, run_state(view.facts, run), "finished", None)
        return run

    def add_generation(self, view: View, weights: Weights) -> str:
        attempt = self.progress.current
        if view.facts.has(checkpoint_id(str(weights.sha256))):
            self.workspace.forget(view)  # They may be an ancestor's.
        name, runs = f"{self.progress.name}-{attempt.number}", list(filter(None, [attempt.run]))
        parent = self.progress.incumbent.generation if runs else None
        return register_weighed(self.workspace, name, weights, parent, runs).id

    def keep_origin(self, view: View, weights: Weights) -> None:
        """Weights that could not be registered must not pass for external ones."""
        if run := self.progress.current.run:
            save(view, weights, [Edge("produced", run)])

    def add_scores(
        self,
        view: View,
        phase: str,
        sha256: str,
        scored: Sequence[tuple[Trial, float | None, int | None]],
    ) -> tuple[list[str], dict[str, float]]:
        """The results that count, and their figures."""
        from rltrack.records.models.evals import EvalResult
        from rltrack.records.models.versions import Benchmark

        for (benchmark, seed), score, samples in scored:
            fields = {"score": score, "seed": seed, "samples": samples, "evidence": "measured"}
            body, wanted = EvalResult.checked(fields | {"command": None}), benchmark.id
            pinned = view.checkout.drift(wanted) and Pinned(Benchmark.checked(benchmark.body), None)
            add_eval(view, body, pinned or wanted, Weights(checkpoint_id(sha256)), None)
        if phase == "confirm":
            results = _results(view, str(self.final), sha256)
            return [each.id for each in results], {"score": _mean(results)}
        held_out, proxy = (_results(view, each.id, sha256) for each in self.judges)
        evidence = Evidence(held_out, proxy, [])
        figures = {"held_out_score": _mean(held_out), "proxy_score": _mean(proxy)}
        return evidence.ids, figures | {"gap": saturated(gap_of(self.rulebook, evidence))}

    def promote(self) -> None:
        candidate = str(self.progress.current.generation)

        def deliver(view: View, promotion: str) -> None:
            self.add(view, "promote", "finished", [promotion])
            self.workspace.vouch(view, view.facts.get(candidate), promotion)

        by_hand = self.workspace.read(lambda view: view.facts.about(candidate, "promotion"))
        if by_hand:
            self.workspace.forget()
            self.record("promote", "finished", [by_hand[0].id])
        else:
            promote_and(self.workspace, candidate, self.progress.approval, None, deliver)


def named_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    return {scrub_label(name): value for name, value in metrics.items()}


def _results(view: View, benchmark: str, sha256: str) -> list[Record]:
    results = results_on(view, benchmark, checkpoint_id(sha256))
    return [result for result in results if not is_retracted(view.facts, result.id)]


def _mean(results: list[Record]) -> float:
    if not results:
        raise Refusal("no_candidate_evidence", "its scores were retracted meanwhile", "Retry.")
    return mean_score([result.body["score"] for result in results])


def _stale(cause: str) -> Refusal:
    return Refusal("stale_ancestry", cause, "See `rltrack status`.")
