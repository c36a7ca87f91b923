"""Typed edges, and what flows along each type from its source to its target."""

from __future__ import annotations

from typing import Literal, NamedTuple

Flow = Literal["staleness", "exposure"]
THIS = ""  # Stands for the record that holds the edge, whose id is not known until it is hashed.

FLOWS: dict[str, tuple[Flow, ...]] = {
    "trained_on": ("staleness", "exposure"),  # environment → run
    "base": ("staleness", "exposure"),  # checkpoint → the run that starts from it
    "policy": ("staleness", "exposure"),  # checkpoint → the run in which it acts
    "produced": ("staleness", "exposure"),  # run → checkpoint
    "derived": ("staleness", "exposure"),  # checkpoint → checkpoint
    "measured": ("staleness",),  # run, checkpoint or benchmark → eval result
    "about": (),  # event → the record that it speaks of
    "follows": (),  # event → the event that comes next
}


class Edge(NamedTuple):
    type: str
    source: str = THIS
    target: str = THIS


def about(subject: str) -> Edge:
    return Edge("about", target=subject)


def carrying(flow: Flow) -> list[str]:
    return [edge_type for edge_type, flows in FLOWS.items() if flow in flows]
