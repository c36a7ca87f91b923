"""What `eval list`, `checkpoint list` and `generation list` share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import click

from rltrack.cli.command import limit_option, offset_option
from rltrack.cli.executing import stacked
from rltrack.cli.text import next_page, table
from rltrack.rules.staleness import State

listing_options = stacked(
    click.option("--state", type=click.Choice(get_args(State)), help="Only those in this state."),
    click.option("--retracted", is_flag=True, help="Include those that were retracted."),
    limit_option,
    offset_option,
)


def render_page(
    rows: Sequence[Sequence[Any]], headers: Sequence[str], following: int | None, if_none: str
) -> Iterator[str]:
    if rows:
        yield from table(rows, headers)
    elif following is None:
        asked = click.get_current_context().params
        is_narrowed = any(asked[name] for name in asked.keys() - {"limit", "retracted"})
        yield "None match." if is_narrowed else if_none
    yield from next_page(following)
