"""`episode`, `outcome` and `simreal`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli import versions
from rltrack.cli.command import command, group, limit_option, offset_option
from rltrack.cli.consent import yes_option
from rltrack.cli.executing import DRY_RUN, relayed, seconds, stacked
from rltrack.cli.text import count, fields, line, next_page, paint, state, table, verdict, when
from rltrack.cli.transfers import render_left_out
from rltrack.records.record import short
from rltrack.records.refusals import BadInput
from rltrack.rules.gates import MovedGate, ending, failed_gates

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.execution.gates import Replayed
    from rltrack.tracker.episode_views import EpisodeDetails, EpisodeRow
    from rltrack.tracker.episodes import Judged
    from rltrack.tracker.pull_requests import OutcomeRecorded, OutcomeRow
    from rltrack.tracker.registration import Registered
    from rltrack.tracker.results import Fields, Listing
    from rltrack.tracker.simreal import SimRealGap
    from rltrack.tracker.versions import VersionRow

_LINK = "--pull-request https://example.com/team/app/pull/12"
_RUN = f"episode run --env ci --tree fix-parser {_LINK}"
_REGISTER = "episode env register --file gates.yaml"
_OUTCOME = f"outcome record {_LINK} --merged true"
episode = group("episode", "Gate episodes: a candidate change against its checks.", _RUN)
outcome = group("outcome", "Whether a pull request was really merged.", _OUTCOME)
simreal = group("simreal", "Gate verdicts against real merge outcomes.", "simreal gap")
_environments = group("env", "Gate environments: the checks that judge a change.", _REGISTER)
episode.add_command(_environments)

_candidate_options = stacked(
    click.option("--env", required=True, help="A gate environment: a name, an id or a spec file."),
    click.option("--tree", metavar="REF", help="The candidate: a commit, branch, tag or tree."),
    click.option("--patch", type=click.Path(), help="The candidate as a patch; - is stdin."),
    click.option("--base", metavar="REF", help="What it changes; by default, the spec's commit."),
    click.option("--pull-request", metavar="URL", help="Pairs it with an outcome."),
    click.option("--allow-secrets", is_flag=True, help="Judge one that seems to hold a secret."),
)
_running_options = stacked(
    click.option(
        "--timeout", metavar="TIME", callback=seconds, help="For each gate (1h, or the episode's)."
    ),
    yes_option,
    click.option("--dry-run", "only_check", is_flag=True, help="Check it all; start nothing."),
)
_env_filter = click.option("--env", help="Only this gate environment; a name covers its versions.")


@command(_environments, "register", versions.render_registered, _REGISTER, writes=True)
@click.option("--file", required=True, type=click.Path(), help="JSON, YAML or TOML; - is stdin.")
def register(tracker: Tracker, file: str) -> Registered:
    """Record a version of a gate environment: a name, a version and gates.

    Each gate has a `name`, and a `command` that is a shell line, as in CI.
    """
    return tracker.register_gate_environment(file)


@command(_environments, "list", versions.render_list, "episode env list")
def list_environments(tracker: Tracker) -> Listing[VersionRow]:
    """List the gate environments. `rltrack env` shows, compares and retires them."""
    return tracker.gate_environments()


def _gates(results: Sequence[Fields]) -> Iterator[str]:
    failed = failed_gates(results)
    rows = [
        (
            r.name,
            verdict(r.name not in failed),
            ending(r),
            "" if r.seconds is None else f"{r.seconds:.1f} s",
        )
        for r in results
    ]
    return table(rows, indent="  ")


def _render_judged(done: Judged) -> Iterator[str]:
    if done.verdict is None:
        yield DRY_RUN
        return
    verb = "Recorded" if done.created else "Already recorded"
    yield line(f"{verb} {short(done.id)}: ", state(done.verdict), f" ({done.evidence})")
    yield from _gates(done.gate_results)


def _exit_code(text: str) -> dict[str, Any]:
    name, _, code = text.rpartition("=")
    try:
        return {"name": name, "exit_code": int(code)}
    except ValueError:
        raise BadInput(
            "invalid_gate_results",
            f"--gate {text!r:.80} gives no exit code",
            "Write NAME=0 for a gate that passed, and NAME=1 for one that failed.",
        ) from None


@command(
    episode,
    "record",
    _render_judged,
    "episode record --env ci --tree HEAD --gate lint=0 --gate tests=1",
    writes=True,
)
@_candidate_options
@click.option("--gate", "gates", metavar="NAME=EXIT", multiple=True, help="One for each gate.")
@click.option("--results", type=click.Path(), help="Or a file of names and exit codes.")
def record(tracker: Tracker, gates: tuple[str, ...], results: str | None, **options: Any) -> Judged:
    """Record gate results that were found elsewhere. It passes if every gate exited with 0."""
    if gates and results:
        raise click.UsageError("give --gate or --results, not both")
    given = results or {"gate_results": [*map(_exit_code, gates)]}
    return tracker.record_episode(results=given, **options)


@command(episode, "run", _render_judged, _RUN)
@_candidate_options
@_running_options
def run(tracker: Tracker, only_check: bool, **options: Any) -> Judged:
    """Run the gates on that exact tree, in a scratch checkout, and record the verdict.

    A fail is a result, and exits with 0. The gates' output goes to stderr.
    """
    with relayed():
        return tracker.run_episode(dry_run=only_check, **options)


def _moves(moved: Sequence[MovedGate]) -> str:
    return ", ".join(map(str, moved)) or "no gate moved"


def _render_replayed(done: Replayed) -> Iterator[str]:
    if done.verdict is None:
        yield DRY_RUN
        return
    moves = f", but these moved: {_moves(done.moved)}" if done.moved else ", and no gate moved"
    yield line(f"Replayed {short(done.episode)}: ", state(done.verdict), f" again{moves}")
    yield from _gates(done.gate_results)


@command(episode, "replay", _render_replayed, "episode replay episode-3fa41c09b2d7")
@click.argument("ref", metavar="ID")
@click.option("--tree", metavar="REF", help="Refuse unless this is the episode's tree.")
@click.option("--patch", type=click.Path(), help="The episode's patch, if its tree is not here.")
@_running_options
def replay(tracker: Tracker, ref: str, only_check: bool, **options: Any) -> Replayed:
    """Run an episode's gates again on the same candidate, and name every gate that moved."""
    with relayed():
        return tracker.replay_episode(ref, dry_run=only_check, **options)


def _render_episodes(listing: Listing[EpisodeRow]) -> Iterator[str]:
    if not listing.rows:
        yield "No episodes. Add one with `rltrack episode run`."
        return
    rows = [
        (
            *(short(row.id), state(row.verdict), ", ".join(row.failed), ", ".join(row.flaky)),
            *(row.env_label, state(row.state), row.evidence, row.pull_request),
        )
        for row in listing
    ]
    headers = ("id", "verdict", "failed", "flaky", "env", "state", "evidence", "pull request")
    yield from table(rows, headers)
    yield from next_page(listing.next)


@command(episode, "list", _render_episodes, "episode list --env ci")
@_env_filter
@click.option("--pull-request", metavar="URL", help="Only this pull request's.")
@limit_option
@offset_option
def list_episodes(tracker: Tracker, **options: Any) -> Listing[EpisodeRow]:
    """List episodes, newest first."""
    return tracker.episodes(**options)


def _render_episode(shown: EpisodeDetails) -> Iterator[str]:
    yield line(
        paint(short(shown.id), bold=True), "  ", state(shown.verdict), "  ", state(shown.state)
    )
    yield from fields(
        {
            "env": shown.env_label,
            "tree": shown.candidate_tree,
            "commit": shown.candidate_commit,
            "base": shown.base_commit,
            "patch": shown.patch_hash and f"sha256:{shown.patch_hash}",
            "pull request": shown.pull_request,
            shown.evidence: when(shown.time),
        }
    )
    yield "Gates"
    yield from _gates(shown.gate_results)
    if shown.replays:
        yield "Replays"
        rows = [(when(r.time), state(r.verdict), _moves(r.moved)) for r in shown.replays]
        yield from table(rows, indent="  ")


@command(episode, "show", _render_episode, "episode show episode-3fa41c09b2d7")
@click.argument("ref", metavar="ID")
def show(tracker: Tracker, ref: str) -> EpisodeDetails:
    """Show one episode, with each gate's result and each replay."""
    return tracker.episode(ref)


def _render_outcome(done: OutcomeRecorded) -> Iterator[str]:
    verb = "Recorded" if done.created else "Already recorded"
    yield f"{verb} {short(done.id)}: {done.pull_request} was {'' if done.merged else 'not '}merged"


@command(outcome, "record", _render_outcome, _OUTCOME, writes=True)
@click.option("--pull-request", required=True, metavar="URL")
@click.option("--merged", required=True, type=bool, metavar="true|false")
def record_outcome(tracker: Tracker, pull_request: str, merged: bool) -> OutcomeRecorded:
    """Record whether a pull request was merged, once it is closed."""
    return tracker.record_outcome(pull_request, merged=merged)


def _render_outcomes(listing: Listing[OutcomeRow]) -> Iterator[str]:
    rows = [
        (short(o.id), o.pull_request, "yes" if o.merged else "no", when(o.time)) for o in listing
    ]
    headers = ("id", "pull request", "merged", "recorded")
    yield from (
        table(rows, headers) if rows else ["None yet. Add one with `rltrack outcome record`."]
    )


@command(outcome, "list", _render_outcomes, "outcome list")
def list_outcomes(tracker: Tracker) -> Listing[OutcomeRow]:
    """List outcomes, newest first."""
    return tracker.outcomes()


def _signed(gap: float | None) -> str:
    return "-" if gap is None else f"{gap:+.3f}"


def _render_simreal(found: SimRealGap) -> Iterator[str]:
    if found.gap is None:
        yield "No gap yet: no pull request has both an episode that stands and an outcome."
    else:
        yield line(paint(f"Gap {_signed(found.gap)}", bold=True), " (positive: the gates flatter)")
        yield from fields(
            {
                "passed": f"{found.passing_episodes} of {count(found.cohort_episodes, 'episode')}",
                "merged": f"{found.merged_requests} of {count(found.cohort_requests, 'request')}",
                "gap per request": _signed(found.request_gap),
                "always passed, not merged": found.false_passes or None,
                "never passed, merged": found.false_fails or None,
                "reported, not measured": found.reported_episodes or None,
                "flaky on replay": ", ".join(map(short, found.flaky_episodes)),
            }
        )
    if len(found.versions) > 1 or any(each.state != "current" for each in found.versions):
        rows = [
            (
                *(v.label, short(v.env), state(v.state), _signed(v.gap), _signed(v.request_gap)),
                f"{v.passing_episodes}/{v.cohort_episodes}",
                f"{v.merged_requests}/{v.cohort_requests}",
            )
            for v in found.versions
        ]
        yield from table(rows, ("gates", "id", "state", "gap", "per request", "passed", "merged"))
    coverage = found.coverage
    yield (
        f"Unpaired: {count(len(coverage.episodes_without_outcome), 'episode')} without an outcome,"
        f" {count(len(coverage.outcomes_without_episode), 'outcome')} without an episode"
    )
    yield from render_left_out(found.stale, "episode")


@command(simreal, "gap", _render_simreal, "simreal gap --env ci")
@_env_filter
def simreal_gap(tracker: Tracker, env: str | None) -> SimRealGap:
    """Show the gates' pass rate less the merge rate, over pull requests that have both."""
    return tracker.simreal_gap(env=env)
