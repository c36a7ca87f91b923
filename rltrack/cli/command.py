"""What every command shares: the tracker, `--json`, `--dry-run` and rendering."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rltrack.cli import Group, json_option
from rltrack.cli.text import draw_progress, emit
from rltrack.records.notices import progress_bar

if TYPE_CHECKING:
    from rltrack.api import Tracker

Result = TypeVar("Result")


def group(name: str, summary: str, example: str) -> click.Group:
    return json_option(Group(name, help=summary, epilog=_example(example)))


def command(
    parent: click.Group | None,
    name: str,
    render: Callable[[Result], Iterable[str]],
    example: str,
    *,
    writes: bool = False,
    signs: bool = False,
    needs_tracker: bool = True,
    cls: type[click.Command] = click.Command,
) -> Callable[[Callable[..., Result]], click.Command]:
    """The function takes the tracker and its own arguments, and returns what the API returned.

    `writes` gives it `--dry-run`; `signs`, for what widens permission, gives it `--sign-with`.
    """

    def decorate(function: Callable[..., Result]) -> click.Command:
        @functools.wraps(function)
        def run(dry_run: bool = False, sign_with: str | None = None, **arguments: Any) -> None:
            gc.set_threshold(50_000)  # Records hold no cycles, and scanning them cost a fifth.
            progress_bar.set(draw_progress)
            trackers = [_tracker()] if needs_tracker else []
            with contextlib.ExitStack() as stack:
                if sign_with:
                    stack.enter_context(trackers[0].signing(sign_with))
                if dry_run:
                    stack.enter_context(trackers[0].dry_run())
                result = function(*trackers, **arguments)
            if wants_json():
                from rltrack.tracker.results import as_json, json_text

                is_trial = dry_run or arguments.get("only_check")  # That of `launch_options`.
                data = as_json(result) | {"dry_run": True} if is_trial else result
                click.echo(json_text({"ok": True, "data": data}))
            else:
                emit(["Dry run: nothing was written. It would have said:"] if dry_run else [])
                emit(render(result))

        # Copied, since one function may serve two groups.
        run.__dict__["__click_params__"] = list(getattr(function, "__click_params__", []))
        made = click.command(name, cls=cls, epilog=_example(example))(run)
        if writes:
            click.option("--dry-run", is_flag=True, help="Give the verdict; write nothing.")(made)
        if signs:
            _sign_option(made)
        json_option(made)
        if parent is not None:
            parent.add_command(made)
        return made

    return decorate


def typed(parameter: str) -> str:
    """What the user gave, for a reply that names it as they did."""
    return str(click.get_current_context().params[parameter])


def wants_json() -> bool:
    return bool(click.get_current_context().obj)


def _tracker() -> Tracker:
    from rltrack.api import Tracker

    return Tracker()


def _example(example: str) -> str:
    return f"\b\nExample: rltrack {example}"


_sign_option = click.option(
    "--sign-with",
    type=click.Path(),
    metavar="KEY",
    help="An approver's SSH key, once there are approvers. By default, $RLTRACK_SIGNING_KEY.",
)
reason_option = click.option("--reason", required=True, help="Why; it is kept with the record.")
offset_option = click.option(
    "--offset",
    type=click.IntRange(0, 2**31),
    metavar="N",
    default=0,
    help="Rows to skip: the last page's `next`.",
)
limit_option = click.option(
    "--limit", type=click.IntRange(0, 2**31), metavar="N", default=50, help="Rows to show (50)."
)
