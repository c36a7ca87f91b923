"""The six states of a version, which its results inherit."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Literal

State = Literal["current", "retired", "elsewhere", "unverifiable", "stale", "retracted"]

# A result that rests on several versions takes the last of their states in this order.
WORSENING: tuple[State, ...] = ("retired", "elsewhere", "unverifiable", "stale", "retracted")

# The results that a status counts and does not list, and what it says of them.
COUNTED_APART = {
    "elsewhere": "on versions that only another branch or clone has",
    "unverifiable": "on inputs that are missing here",
    "retired": "on retired versions, kept as history",
    "replaced": "replaced by a refresh, and never ranked",
    "retracted": "retracted, or resting on a retracted record",
}


def version_state(
    *,
    retracted: bool,
    pins_match: bool,
    only_lacks_outside_inputs: bool,
    retired: bool,
    was_here: Callable[[], bool],
) -> State:
    """`was_here` may search git's history, so it is asked last."""
    if retracted:
        return "retracted"
    if pins_match:
        return "current"
    if only_lacks_outside_inputs and not retired:
        return "unverifiable"
    if not was_here():
        return "elsewhere"
    return "retired" if retired else "stale"


def worst_state(states: Collection[State]) -> State:
    return next((state for state in reversed(WORSENING) if state in states), "current")


def stands(state: State) -> bool:
    return state in ("current", "retired")


def is_stale(state: State) -> bool:
    """What a row's `stale` flag says: the result is known not to hold here."""
    return state in ("stale", "retracted")
