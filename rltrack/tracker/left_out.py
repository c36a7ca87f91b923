"""Results that a figure leaves out because they no longer hold, each with the reason."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.labels import labels, names
from rltrack.tracker.standing import Standing
from rltrack.tracker.view import View


@dataclass
class LeftOut:
    """`path` holds the ids from the cause to the result."""

    id: str
    name: str
    state: State
    reason: str
    path: list[str]


def left_out(view: View, standing: Standing, ids: Collection[str]) -> list[LeftOut]:
    paths = {i: standing.path(i) for i in ids if is_stale(standing.state(i))}
    called, causes = names(view.facts, paths), labels(view.facts, (p[0] for p in paths.values()))

    def reason(state: State, cause: str) -> str:
        if state == "retracted":
            return f"{causes[cause]} was retracted"
        changed = ", ".join(pin.what for pin in view.checkout.drift(cause))
        return f"{causes[cause]} changed in this checkout: {changed}"

    return [
        LeftOut(i, called[i], state := standing.state(i), reason(state, path[0]), path)
        for i, path in paths.items()
    ]
