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
from rltrack.tracker.run_state import run_state
from rltrack.tracker.view import View

_KINDS = ("sweep", "run", "eval")  # Runs before evals, which are judged by their runs.
_SEARCH = ("search_space", "samples", "seeds", "selection_rule", "step_tolerance")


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
        for kind in _KINDS:
            for _, old, new in claims:
                if kind_of(old) == kind_of(new) == kind and self._is_like(old, new):
                    self._join(old, new)
        for family in {id(each): each for each in self._families.values()}.values():
            if heir := self._heir(family):
                stale = (i for i in family if i != heir and marked.get(i) == "stale")
                self.successors |= dict.fromkeys(stale, heir)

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
        if old is None or new is None or self._question(old) != self._question(new):
            return False
        if new.kind == "sweep":
            return True
        if any(r.body["evidence"] != "measured" or not r.body["command"] for r in (old, new)):
            return False
        was, now = (each.source("measured", "checkpoint") for each in (old, new))
        return was == now or any(
            not self.family(maker).isdisjoint(makers(self._view, str(now)))
            for maker in makers(self._view, str(was))
        )

    def _question(self, result: Record) -> list[Any]:
        """What must be the same for one result to answer for another."""
        ends = (self._view.facts.find(edge.source) for edge in result.edges)
        versions = [end.body["name"] for end in ends if end and end.kind in ("env", "benchmark")]
        keys = {"sweep": _SEARCH, "run": ("algorithm", "config", "seed"), "eval": ("seed",)}
        return [versions, *(result.body[key] for key in keys[result.kind])]
