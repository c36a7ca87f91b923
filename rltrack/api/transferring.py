"""Sim-to-real transfers, gate episodes and their outcomes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.execution.gates
    import rltrack.tracker.episode_views
    import rltrack.tracker.episodes
    import rltrack.tracker.gate_environments
    import rltrack.tracker.pull_requests
    import rltrack.tracker.simreal
    import rltrack.tracker.transfer_gaps
    import rltrack.tracker.transfers
else:
    rltrack = Deferred("rltrack")


class Transferring(Workspace):
    record_transfer = rltrack.tracker.transfers.record_transfer
    transfers = rltrack.tracker.transfer_gaps.transfers
    transfer_gap = rltrack.tracker.transfer_gaps.transfer_gap

    register_gate_environment = rltrack.tracker.gate_environments.register_gate_environment
    gate_environments = rltrack.tracker.episode_views.gate_environments
    record_episode = rltrack.tracker.episodes.record_episode
    run_episode = rltrack.execution.gates.run_episode
    replay_episode = rltrack.execution.gates.replay_episode
    episodes = rltrack.tracker.episode_views.episodes
    episode = rltrack.tracker.episode_views.episode

    record_outcome = rltrack.tracker.pull_requests.record_outcome
    outcomes = rltrack.tracker.pull_requests.outcomes
    simreal_gap = rltrack.tracker.simreal.simreal_gap
