"""Running gates on a candidate, and running them again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from rltrack.execution.child import Relay, relaying_signals, run_child
from rltrack.execution.executors.worker import with_own_sources
from rltrack.execution.launch import require_no_transaction
from rltrack.execution.scratch_checkout import scratch_checkout, scratch_variables
from rltrack.execution.shipping import pinned_digest
from rltrack.records.edges import about
from rltrack.records.models.gates import Gate, Replay
from rltrack.records.record import short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.gates import MovedGate, moved_gates
from rltrack.tracker.consent import StoredCommands, is_own, require_consent
from rltrack.tracker.documents import Document
from rltrack.tracker.episode_trees import Change, patched_tree, read_patch, same_change
from rltrack.tracker.episode_views import environment_of
from rltrack.tracker.episodes import EpisodeOptions, Judged, add_episode, plan_episode, with_verdict
from rltrack.tracker.gate_environments import Gates, gates_of, require_pinned
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields, Written, as_json
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

DEFAULT_TIMEOUT_SECONDS = 3600.0
_STDERR = 2


@dataclass
class Replayed(Written):
    """In a dry run, which starts nothing, `verdict` is None."""

    episode: str
    verdict: str | None
    recorded_verdict: str
    moved: list[MovedGate]
    gate_results: list[Fields]


def run_episode(
    workspace: Workspace,
    *,
    env: Document,
    timeout: float | None = None,
    yes: bool = False,
    dry_run: bool = False,
    **options: Unpack[EpisodeOptions],
) -> Judged:
    """Run every gate on a tree or a patch, in a scratch checkout. A fail is a result.

    `timeout` is in seconds, for each gate that has none of its own.
    """
    require_no_transaction(workspace)
    limit, plan = _limit(timeout), plan_episode(workspace, env, **options)
    if plan.patch is not None:
        tree = patched_tree(workspace.repository, plan.change.base_commit, plan.patch)
        if plan.change.candidate_tree not in (None, tree):
            raise Refusal(
                "candidate_patch_mismatch",
                "the patch, applied to the base, does not give that tree",
                "Give only one of them, or name the patch's base with --base.",
            )
        plan.change = plan.change._replace(candidate_tree=tree)
    gates = plan.chosen.gates
    if not plan.chosen.was_given:
        require_consent(workspace.repository, [gates.commands], yes=yes)
    pins = plan.chosen.pinned.body.files
    if dry_run:
        if pins:
            with scratch_checkout(workspace, plan.change) as folder:
                require_pinned(gates, pins, partial(pinned_digest, folder))
        return Judged("", False, None, [], gates.label, *plan.change, plan.pull_request, "measured")
    results = _run_gates(workspace, gates, plan.change, limit, pins)
    return workspace.write(lambda view: add_episode(view, plan, results, "measured", limit))


def replay_episode(
    workspace: Workspace,
    episode: Reference,
    *,
    tree: str | None = None,
    patch: Reference | None = None,
    timeout: float | None = None,
    yes: bool = False,
    dry_run: bool = False,
) -> Replayed:
    """Run an episode's own gates again on the same candidate, and name every gate that moved.

    `timeout` defaults to the episode's. The replay is recorded. If the verdict flips, it then
    refuses (`verdict_changed`).
    """
    require_no_transaction(workspace)
    limit, repository = _limit(timeout), workspace.repository

    def find(view: View) -> tuple[str, dict[str, Any], Gates]:
        record = view.facts.get(resolve(view, episode, "episode"))
        return record.id, record.body, gates_of(view.facts.get(environment_of(record)))

    subject, first, gates = workspace.read(find)
    # It must match the recorded hash, and so has been looked at before.
    data = None if patch is None else read_patch(workspace, patch, allow_secrets=True)
    change = same_change(repository, Change(*(first[key] for key in Change._fields)), tree, data)
    commands = gates.commands
    if tree is None and patch is None and not is_own(repository, subject):
        # Even our own gates would run the code of a tree that someone else chose.
        origin = f"{short(subject)} ({gates.label} on the tree {change.candidate_tree:.12})"
        commands = StoredCommands(subject, origin, commands.lines)
    require_consent(repository, [commands], yes=yes)
    if dry_run:
        return Replayed("", False, subject, None, first["verdict"], [], [])
    results = _run_gates(workspace, gates, change, limit or first.get("timeout"), {})
    body = Replay.checked(with_verdict(results))
    written = workspace.write(lambda view: view.add(body, [about(subject)]))
    moved = moved_gates(first["gate_results"], results)
    done = Replayed(written.id, True, subject, body.verdict, first["verdict"], moved, results)
    if done.verdict != done.recorded_verdict:
        listed = ", ".join(map(str, moved))
        raise Refusal(
            "verdict_changed",
            f"{short(subject)} went from {first['verdict']} to {done.verdict} on the same"
            f" candidate; moved: {listed}",
            "Such a gate is flaky, or rests on something outside the tree. The replay is recorded.",
            as_json(done),
        )
    return done


def _limit(timeout: float | None) -> float | None:
    if timeout is not None and not 0 < timeout < math.inf:
        raise BadInput(
            "invalid_timeout", "the timeout is not a positive number", "Give it in seconds."
        )
    return timeout and float(timeout)


def _run_gates(
    workspace: Workspace, gates: Gates, change: Change, limit: float | None, pins: Mapping[str, str]
) -> list[Fields]:
    with relaying_signals() as relay, scratch_checkout(workspace, change) as folder:
        require_pinned(gates, pins, partial(pinned_digest, folder))
        variables = with_own_sources(scratch_variables(workspace.repository, folder), folder)
        results = list(_results(gates.spec.gates, folder, variables, relay, limit))
    if relay.interrupted_by:  # A gate that we stopped says nothing of the candidate.
        raise Refusal(
            "command_interrupted",
            "the gates were interrupted; nothing was recorded",
            "Run it again.",
        )
    return results


def _results(
    gates: list[Gate], folder: str, variables: dict[str, str], relay: Relay, limit: float | None
) -> Iterator[Fields]:
    """All of them, even after a failure, so that a replay can compare each."""
    for gate in gates:
        if relay.interrupted_by:
            return
        # Otherwise a script's last line alone would decide.
        flags = "-ec" if "\n" in gate.command else "-c"
        started = time.monotonic()
        ended = run_child(
            ["/bin/sh", flags, f"exec </dev/null; {gate.command}"],
            folder,
            variables,
            relay,
            timeout=gate.timeout or limit or DEFAULT_TIMEOUT_SECONDS,
            stdout=_STDERR,
            kills_leftovers=True,
        )
        yield Fields(
            name=gate.name,
            exit_code=ended.code,
            timed_out=ended.timed_out_after is not None,
            seconds=round(time.monotonic() - started, 3),
        )
