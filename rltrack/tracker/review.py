"""What a branch makes stale and what it adds, judged from two trees."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass

from rltrack.graph.provenance import Provenance
from rltrack.records.edges import carrying
from rltrack.records.refusals import BadInput, NotFound, Refusal
from rltrack.rules.staleness import State
from rltrack.tracker.checkout import Comparison
from rltrack.tracker.files import CommitFiles, Files, WorktreeFiles
from rltrack.tracker.labels import labels
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.replacements import Replacements
from rltrack.tracker.results import as_json
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.staleness import Affected, Changed, affected, described
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Review:
    base: str | None  # None before the first commit.
    head: str | None  # None for the worktree.
    changed: list[Changed]  # Versions that hold in the base and not in the head.
    stale: list[Affected]
    retired: list[Changed]  # Changed too, but that was accepted.
    added_versions: list[Changed]  # Those that hold in the head and not in the base.
    added: list[Affected]  # Results on those, which stand in the head.
    # Other results, recorded on the branch's own commits. None in a shallow clone.
    recorded: list[Affected] | None
    labels: dict[str, str]


class _FilesToCommit(WorktreeFiles):
    """The worktree, held to only those pins that a commit could be held to."""

    is_worktree = False


@reads
def review(
    view: View, base: str, head: str | None = None, *, worktree: bool = False, check: bool = False
) -> Review:
    """Say which results stand in `base` but not in `head`, and the other way round.

    `head` is HEAD unless it is given, or `worktree` is set. With `check`, refuse
    (`stale_results`) if any result is made stale.
    """
    if worktree and head is not None:
        raise BadInput("invalid_head", "both a HEAD and the worktree are given", "Give only one.")
    old = None if worktree and base == "HEAD" and view.head is None else _commit(view, base)
    new = None if worktree else _commit(view, head or "HEAD")
    objects, facts = view.workspace.store.objects, view.facts
    before = Comparison[Files](facts, CommitFiles(view.repository, objects, old))
    after = Comparison[Files](
        facts,
        CommitFiles(view.repository, objects, new) if new else _FilesToCommit(view.repository),
    )
    retracted = all_retracted(facts)
    versions = {version.id for version in facts.of_kind(*VERSION_KINDS)}
    held, holds = (set(filter(side.matches, versions - retracted)) for side in (before, after))
    retired = set(filter(after.is_retired, versions - holds))
    changed, invalid = held - holds - retired, versions | _downstream(view, retracted)
    not_standing = invalid | _downstream(view, versions - holds - retired)
    stale, added = _results(view, changed, invalid), _results(view, holds - held, not_standing)
    # In the head's terms: what a refresh has made again there is dealt with, as in `status`.
    marked: dict[str, State] = dict.fromkeys(not_standing, "stale")
    replaced = Replacements(view, marked | dict.fromkeys(invalid - versions, "retracted"))
    dealt_with = replaced.among([result.id for result in stale])
    stale = [result for result in stale if result.id not in dealt_with]
    listed = not_standing | {result.id for result in added}
    recorded = _recorded(view, old, new or view.head, listed)
    report = Review(
        old,
        new,
        described(view, changed, after),
        stale,
        described(view, held & retired, after),
        described(view, holds - held, before),
        added,
        recorded,
        labels(facts, {step for each in (*stale, *added, *(recorded or ())) for step in each.path}),
    )
    if check and stale:
        raise Refusal(
            "stale_results",
            f"this change makes {len(stale)} result{'s' * (len(stale) > 1)} stale",
            "Undo it, or accept it with `rltrack env retire` or `rltrack env equate`.",
            as_json(report),
        )
    return report


def _commit(view: View, revision: str) -> str:
    if revision.isprintable():
        asked = ("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        found = view.repository.git(*asked, check=False)
        if found.returncode == 0 and found.stdout.strip().isalnum():
            return found.stdout.decode().strip()
    raise NotFound(
        "not_found",
        f"{revision!r:.100} names no commit in this clone",
        "Fetch it first; in a shallow clone, `git fetch --depth=1 origin BRANCH` is enough,"
        " and makes it FETCH_HEAD.",
        {"reference": revision},
    )


def _downstream(view: View, roots: Collection[str]) -> set[str]:
    return view.facts.reachable(roots, carrying("staleness"), "downstream")


def _results(view: View, roots: set[str], left_out: set[str]) -> list[Affected]:
    if not roots:
        return []
    reached = Provenance(view.facts, roots, "downstream").reached
    return affected(view, reached, reached.keys() - left_out)


def _recorded(
    view: View, base: str | None, head: str | None, left_out: set[str]
) -> list[Affected] | None:
    if os.path.exists(os.path.join(view.repository.common_dir, "shallow")):
        return None
    if base is None or head is None:
        return []
    commits = set(view.repository.git("rev-list", head, f"^{base}").stdout.decode().split())
    events = view.facts.of_kind("run", "eval") if commits else []
    return _results(view, {e.id for e in events if e.event["commit"] in commits}, left_out)
