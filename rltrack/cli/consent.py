"""`--yes`, and the question that stands in for it at a terminal."""

from __future__ import annotations

import sys

import click

from rltrack.cli.command import wants_json


def _ask() -> bool:
    has_person = sys.stdin.isatty() and sys.stderr.isatty() and not wants_json()
    return has_person and click.confirm("Run them on this machine?", default=False, err=True)


def _offer_question(context: click.Context, parameter: click.Parameter, yes: bool) -> bool:
    from rltrack.tracker.consent import ask_to_run

    token = ask_to_run.set(_ask)
    context.call_on_close(lambda: ask_to_run.reset(token))
    return yes


yes_option = click.option(
    "--yes",
    "-y",
    is_flag=True,
    callback=_offer_question,
    help="Run commands that came from another clone, without asking.",
)
