"""Which stale results a refresh has made again.

Being replaced only takes a result off the list in `status`. It stays stale for every verdict.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from rltrack.records.edges import Edge, about
from rltrack.records.record import Record, kind_of
from rltrack.rules.staleness import State, stands
from rltrack.tracker.checkpoints import makers
from rltrack.tracker.run_settings import input_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.view import View

_ASKED = {
    "sweep": ("search_space", "samples", "seeds", "selection_rule", "step_tolerance"),
    "run": ("algorithm", "config", "seed"),
    "eval": ("seed",),
}


def add_replacement(view: View, old: str, new: str) -> None:
    from rltrack.records.models.replacements import Replacement

    view.add_once(Replacement(), [about(new), Edge("replaced", old, new)])


class Replacements:
    """A claim counts only between like results. Those that it joins are one family."""

    def __init__(self, view: View, marked: Mapping[str, State]) -> None:
        self._view, self._marked = view, marked
        self._families: dict[str, set[str]] = {}
        self._olds: set[str] = set()
        # For each stale result, the one of its family that stands, or else that is to be redone.
        self.successors: dict[str, str] = {}
        claims = [
            edge
            for record in view.facts.of_kind("replacement")
            for edge in record.edges
            if edge.type == "replaced" and marked.get(record.id) != "retracted"
        ]
        waiting = [(old, new) for _, old, new in claims if self._is_like(old, new)]
        # A claim about what came from weights waits for the one about the run that made them.
        while ready := {claim for claim in waiting if self._has_like_weights(*claim)}:
            waiting = [claim for claim in waiting if claim not in ready]
            for old, new in ready:
                self._join(old, new)
        for family in {id(each): each for each in self._families.values()}.values():
            if heir := self._heir(family):
                stale = (i for i in family if i != heir and marked.get(i) == "stale")
                self.successors |= dict.fromkeys(stale, heir)
        for sweep in [each for each in self.successors if kind_of(each) == "sweep"]:
            # An arm that never finished has no result to make again, and is planned anew.
            for run in (arm.subject for arm in view.facts.holding_edges_from(sweep, "arm")):
                if marked.get(run) == "stale" and not self._is_complete(run):
                    self.successors.setdefault(run, self.successors[sweep])

    def family(self, result: str) -> set[str]:
        return self._families.get(result, {result})

    def among(self, stale: Collection[str]) -> set[str]:
        """With the checkpoints that only replaced runs made stale."""
        found = {result for result in stale if result in self.successors}
        for result in stale if found else ():
            if kind_of(result) == "checkpoint":
                culprits = [i for i in makers(self._view, result) if self._marked.get(i) == "stale"]
                if culprits and all(i in self.successors for i in culprits):
                    found.add(result)
        return found

    def _join(self, old: str, new: str) -> None:
        family = self.family(old) | self.family(new)
        self._families |= dict.fromkeys(family, family)
        if self._is_complete(new) and self._marked.get(new) == "stale":
            self._olds.add(old)

    def _heir(self, family: set[str]) -> str | None:
        states = {i: self._marked.get(i, "current") for i in sorted(family) if self._is_complete(i)}
        standing = (i for i, state in states.items() if stands(state))
        latest = (i for i, state in states.items() if state == "stale" and i not in self._olds)
        return next(standing, None) or next(latest, None)

    def _is_complete(self, result: str) -> bool:
        return kind_of(result) != "run" or run_state(self._view.facts, result).status == "finished"

    def _is_like(self, old_id: str, new_id: str) -> bool:
        old, new = self._view.facts.find(old_id), self._view.facts.find(new_id)
        if not (old and new and old.kind == new.kind and old.kind in _ASKED):
            return False
        was_run = all(
            r.body.get("evidence") == "measured" and r.body["command"] for r in (old, new)
        )
        return (was_run or old.kind == "sweep") and self._question(old) == self._question(new)

    def _has_like_weights(self, old: str, new: str) -> bool:
        def made_by(weights: str | None) -> list[str]:
            return makers(self._view, weights) if weights else []

        return all(
            was == now or any(not self.family(m).isdisjoint(made_by(now)) for m in made_by(was))
            for was, now in zip(self._weights(old), self._weights(new), strict=True)
        )

    def _weights(self, result: str) -> list[str | None]:
        facts = self._view.facts
        if kind_of(result) == "run":
            return [input_of(facts, result, role) for role in ("base", "policy")]
        return [facts.get(result).source(edge, "checkpoint") for edge in ("measured", "cites")]

    def _question(self, result: Record) -> list[Any]:
        """What must be the same for one result to answer for another."""
        ends = (self._view.facts.find(edge.source) for edge in result.edges)
        versions = [end.body["name"] for end in ends if end and end.kind in ("env", "benchmark")]
        return [versions, *(result.body[key] for key in _ASKED[result.kind])]
