"""`env` and `benchmark`, which have the same verbs."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command, group, reason_option, typed
from rltrack.cli.differences import sides
from rltrack.cli.text import fields, line, paint, state, table
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.registration import Registered
    from rltrack.tracker.results import Listing, Written
    from rltrack.tracker.version_diff import VersionDiff
    from rltrack.tracker.versions import VersionDetails, VersionRow

_SPECS = {
    "env": """\
name: grid
version: 1
task_suite: [maze-1, maze-2]
reward_specification: {goal: 1, step: -0.01}
sources: [rewards.py]  # Editing these makes its results stale.
""",
    "benchmark": """\
name: holdout
version: 1
task_suite: [maze-8, maze-9]
scoring_function: success_rate
direction: maximize
""",
}


def render_registered(done: Registered) -> Iterator[str]:
    verb = "Registered" if done.created else "Already registered"
    pins = f", pinning {', '.join(done.files[:5])}" if done.files else ""
    more = f" and {len(done.files) - 5} more" if len(done.files) > 5 else ""
    yield f"{verb} {done.name}@{done.version} as {short(done.id)}{pins}{more}"


def render_list(listing: Listing[VersionRow]) -> Iterator[str]:
    if not listing.rows:
        noun = click.get_current_context().command_path.removesuffix(" list")
        yield f"None yet. Add one with `{noun} register --file SPEC`."
        return
    rows = [
        (f"{v.name}@{v.version}", short(v.id), state(v.state), v.path, ", ".join(v.changed))
        for v in listing
    ]
    yield from table(rows, ("name", "id", "state", "spec", "differs in"))


def _render_details(shown: VersionDetails) -> Iterator[str]:
    yield line(
        paint(f"{shown.name}@{shown.version}", bold=True),
        f"  {short(shown.id)}  ",
        state(shown.state),
    )
    yield from fields(
        {
            "spec file": shown.path,
            "differs in": ", ".join(shown.changed),
            "equated with": ", ".join(map(short, shown.equated_with)),
            **{key: value for key, value in shown.spec.items() if key not in ("name", "version")},
        }
    )
    if pins := {**{path: digest[:12] for path, digest in shown.files.items()}, **shown.packages}:
        yield "Pins"
        yield from fields(pins)


def render_diff(diff: VersionDiff) -> Iterator[str]:
    if not diff.differences and not diff.files:
        yield "No differences."
        return
    yield f"{short(diff.a)} → {short(diff.b)}"
    for each in diff.differences:
        before, after = sides(each)
        yield f"  {each.path}: {before} → {after}"
    for file in diff.files:
        yield f"  {file.path} {file.change}" + " (its text is not at hand)" * (file.patch is None)
        for text in (file.patch or "").split("\n")[2:]:
            colour = {"+": "green", "-": "red", "@": "cyan"}.get(text[:1])
            yield paint(f"    {text.expandtabs()}", colour)


def _render_equated(done: Written) -> Iterator[str]:
    verb = "Equated" if done.created else "Already equated"
    yield f"{verb} the old {typed('ref')} ({short(done.id)}): its results stand."


def _render_retired(done: Written) -> Iterator[str]:
    verb = "Retired" if done.created else "Already retired"
    yield f"{verb} the old {typed('ref')} ({short(done.id)}): its results stand as history."


def _group(noun: str, summary: str, name: str) -> click.Group:
    is_env, verbs = noun == "env", group(noun, summary, f"{noun} list")

    @command(
        verbs, "register", render_registered, f"{noun} register --file {name}.yaml", writes=True
    )
    @click.option(
        "--file", required=True, type=click.Path(), help="JSON, YAML or TOML; - is stdin."
    )
    def register(tracker: Tracker, file: str) -> Registered:
        """Record the version that a spec and its sources describe."""
        return tracker.register_environment(file) if is_env else tracker.register_benchmark(file)

    register.help = f"{register.help}\n\n\b\nA small spec, in YAML:\n{indent(_SPECS[noun], '  ')}"

    @command(verbs, "list", render_list, f"{noun} list")
    def list_versions(tracker: Tracker) -> Listing[VersionRow]:
        """List every version, with its state in this checkout."""
        return tracker.environments() if is_env else tracker.benchmarks()

    @command(verbs, "show", _render_details, f"{noun} show {name}")
    @click.argument("ref")
    def show(tracker: Tracker, ref: str) -> VersionDetails:
        """Show one version and what it pins."""
        return tracker.environment(ref) if is_env else tracker.benchmark(ref)

    @command(verbs, "diff", render_diff, f"{noun} diff {name}@1 {name}@2")
    @click.argument("a")
    @click.argument("b", required=False)
    def diff(tracker: Tracker, a: str, b: str | None) -> VersionDiff:
        """Compare version A with B, or with this checkout."""
        return tracker.diff_versions(a, b, kind=noun)

    @command(
        verbs,
        "equate",
        _render_equated,
        f"{noun} equate {name} --reason 'comments only'",
        writes=True,
        signs=True,
    )
    @click.argument("ref")
    @reason_option
    def equate(tracker: Tracker, ref: str, reason: str) -> Written:
        """Say that a stale version behaves like this checkout's."""
        return tracker.equate(ref, reason=reason, kind=noun)

    @command(
        verbs,
        "retire",
        _render_retired,
        f"{noun} retire {name} --reason 'replaced'",
        writes=True,
        signs=True,
    )
    @click.argument("ref")
    @reason_option
    def retire(tracker: Tracker, ref: str, reason: str) -> Written:
        """Accept a change, and keep the old results as history."""
        return tracker.retire(ref, reason=reason, kind=noun)

    return verbs


env = _group("env", "Environments: register, compare and accept changes.", "grid")
benchmark = _group("benchmark", "Benchmarks: register, compare and accept changes.", "holdout")
