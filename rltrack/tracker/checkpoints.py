"""Checkpoints: hashing them, and recording what made them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rltrack.records.edges import Edge, about, carrying
from rltrack.records.record import kind_of, short
from rltrack.records.refusals import BadInput, NotFound, Refusal
from rltrack.tracker.digests import weights_digest
from rltrack.tracker.files import WorktreeFiles, unreadable
from rltrack.tracker.labels import label_of
from rltrack.tracker.references import Reference, checkpoint_id, reported_digest, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


class Weights(NamedTuple):
    """A checkpoint as it was given. Without a digest, `given` must name one in the store."""

    given: str
    sha256: str | None = None
    location: str | None = None  # Only a file that we hashed has one.


@dataclass
class Saved(Written):
    sha256: str
    evidence: str


def weigh(workspace: Workspace, checkpoint: Reference) -> Weights:
    """Hashes files, so call it before taking the lock."""
    given = os.fspath(checkpoint)
    if digest := reported_digest(given):
        return Weights(given, digest)
    path = workspace.locate(given)
    if not given or not os.path.exists(path):
        return Weights(given)
    try:
        digest = weights_digest(workspace.repository, path)
    except OSError as error:
        raise unreadable(given, error) from None
    # Outside the checkout only the file's name is kept, since the path may name a person.
    location = WorktreeFiles(workspace.repository).relative(path) or os.path.basename(path)
    return Weights(given, digest, location)


def identify(view: View, weights: Weights) -> str:
    if weights.sha256 is not None:
        return checkpoint_id(weights.sha256)
    try:
        return resolve(view, weights.given, "checkpoint")
    except NotFound:
        raise NotFound(
            "not_found",
            f"{weights.given!r} is neither a file or folder nor a known checkpoint",
            "Check the path, or give sha256:<hex> for weights that are somewhere else."
            " `rltrack checkpoint list` lists the known ones.",
            {"reference": weights.given},
        ) from None
    except Refusal as refusal:
        hint = refusal.code == "wrong_item_type" and _way_to_weights(
            view, refusal.details["ids"][0]
        )
        if not hint:
            raise
        raise Refusal(refusal.code, refusal.message, hint, refusal.details) from None


def _way_to_weights(view: View, named: str) -> str | None:
    """People call weights by the run or generation that has them."""
    if kind_of(named) == "generation":
        own = str(view.facts.get(named).source("weights", "checkpoint"))
        return f"Its weights are {label_of(view.facts, own)} ({short(own)}): give those."
    is_run = kind_of(named) == "run"
    return f"`rltrack checkpoint list --run {short(named)}` lists its weights." if is_run else None


def use_checkpoint(view: View, weights: Weights) -> str:
    """Weights as an input. Unknown ones are recorded as external, as nothing here made them."""
    checkpoint = identify(view, weights)
    if view.facts.has(checkpoint):
        return checkpoint
    if location := weights.location:
        namesakes = [i for i in view.facts.named(location) if kind_of(i) == "checkpoint"]
        if any(makers(view, namesake) for namesake in namesakes):
            # Calling it external would let its results outlive a change to its environment.
            raise Refusal(
                "checkpoint_was_mutated",
                f"{weights.given} has changed since it was recorded, and nothing says what made it",
                f"Record it with `rltrack run checkpoint RUN {weights.given}`. If it came from"
                " outside, give it another file name.",
                {"ids": namesakes},
            )
    return save(view, weights).id


def makers(view: View, checkpoint: str) -> list[str]:
    """The runs and checkpoints that it came from directly."""
    saves = view.facts.about(checkpoint, "save")
    return sorted({edge.source for each in saves for edge in each.edges if edge.type != "about"})


def save(
    view: View,
    weights: Weights,
    made_by: Iterable[Edge] = (),
    *,
    step: int | None = None,
    name: str | None = None,
) -> Saved:
    """`made_by` holds edges whose target is still to be filled in."""
    from rltrack.records.models.checkpoints import Checkpoint, Save

    checkpoint = identify(view, weights)
    digest = weights.sha256 or view.facts.get(checkpoint).body["sha256"]
    evidence = "measured" if weights.location else "reported"
    name = name if name is not None else weights.location and weights.location[-256:]
    fields = {"name": name, "location": weights.location, "step": step, "evidence": evidence}
    body = Save.checked(fields)
    is_new = view.add(Checkpoint.checked({"sha256": digest})).created
    # Weights that equal one of their own ancestors were not made by what came after.
    later = (
        set() if is_new else view.facts.reachable([checkpoint], carrying("staleness"), "downstream")
    )
    edges = [edge._replace(target=checkpoint) for edge in made_by if edge.source not in later]
    written = view.add_once(body, [about(checkpoint), *edges])
    return Saved(checkpoint, written.created, digest, evidence)


def save_checkpoint(
    workspace: Workspace,
    run: Reference,
    checkpoint: Reference,
    *,
    step: int | None = None,
    name: str | None = None,
) -> Saved:
    """Record that a run made a checkpoint: a file, a folder or `sha256:<hex>`."""
    from rltrack.metrics.points import as_step

    weights, at = weigh(workspace, checkpoint), None if step is None else as_step(step)
    if weights.sha256 is None and not weights.given.startswith("checkpoint-"):
        # A name could be that of another run's file, which this run never made.
        raise unreadable(weights.given, FileNotFoundError("there is no such file or folder"))

    def operation(view: View) -> Saved:
        made_by = [Edge("produced", resolve(view, run, "run"))]
        return save(view, weights, made_by, step=at, name=name)

    return workspace.write(operation)


def derive_checkpoint(
    workspace: Workspace,
    checkpoint: Reference,
    sources: Iterable[Reference],
    *,
    name: str | None = None,
) -> Saved:
    """Record that a checkpoint was made from others, as by merging, distilling or quantising."""
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not given:
        raise BadInput("empty_sources", "a derived checkpoint needs a source", "Give --from OLD.")
    weights, parents = weigh(workspace, checkpoint), [weigh(workspace, each) for each in given]

    def operation(view: View) -> Saved:
        made_by = [Edge("derived", use_checkpoint(view, parent)) for parent in parents]
        return save(view, weights, made_by, name=name)

    return workspace.write(operation)
