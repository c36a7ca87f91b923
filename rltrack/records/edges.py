"""Typed edges, and what flows along each type from its source to its target."""

from __future__ import annotations

from typing import Literal, NamedTuple

Flow = Literal["staleness", "exposure"]
THIS = ""  # Stands for the record that holds the edge, whose id is not known until it is hashed.

FLOWS: dict[str, tuple[Flow, ...]] = {
    "trained_on": ("staleness", "exposure"),  # environment → run
    "base": ("staleness", "exposure"),  # checkpoint → the run or root that starts from it
    "policy": ("staleness", "exposure"),  # checkpoint → the run in which it acts
    "produced": ("staleness", "exposure"),  # run or generation → checkpoint
    "derived": ("staleness", "exposure"),  # checkpoint → checkpoint
    "measured": ("staleness",),  # run, checkpoint or benchmark → eval result
    "parent": ("staleness", "exposure"),  # generation → generation
    "collected": ("staleness", "exposure"),  # run → the generation that learnt from its data
    # A generation has seen whatever its weights have, whoever else made them. With `produced`
    # this closes a loop, so the exposure graph is not acyclic.
    "weights": ("exposure",),  # checkpoint → generation
    "held_out": ("staleness",),  # the candidate's held-out result → promotion
    "proxy": ("staleness",),  # the candidate's proxy result → promotion
    "incumbent": ("staleness",),  # the parent's held-out result → promotion
    "cites": (),  # benchmark → approval; approval or spend → promotion
    "environment": ("staleness",),  # environment → sweep, transfer or gate episode
    "arm": (),  # sweep → run
    "replaced": (),  # stale result → the one that a refresh made instead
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
