"""Every published schema. A reply's comes from the return type of its command."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from functools import partial

import click

from rltrack.cli import root
from rltrack.records.refusals import BadInput, NotFound
from rltrack.records.schemas import schema_makers
from rltrack.tracker.result_schemas import Schema, refusal_schema, reply_schema, return_type

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def leaves(
    command: click.Command = root, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    """Each command that does something, with the words that call it."""
    if not isinstance(command, click.Group):
        yield path, command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        if child := command.get_command(context, name):
            yield from leaves(child, (*path, name))


def schema_names() -> list[str]:
    """`records/KIND`, `specs/NOUN`, `replies/COMMAND` and `replies/error`."""
    return list(_makers())


def schema(name: str) -> Schema:
    """The name may lack its folder, if that leaves only one; `run list` is `run-list`."""
    makers, wanted = _makers(), "-".join(name.removesuffix(".json").split())
    found = [each for each in makers if wanted in (each, each.partition("/")[2])]
    if len(found) > 1:
        raise BadInput(
            "ambiguous_reference",
            f"{name!r} could mean {' or '.join(found)}",
            "Give the whole name.",
            {"names": found},
        )
    if not found:
        by_ending = {each.partition("/")[2]: each for each in makers}
        close = difflib.get_close_matches(wanted[:100].rpartition("/")[2], by_ending, n=1)
        guess = f"Perhaps {by_ending[close[0]]}? " if close else ""
        raise NotFound(
            "not_found", f"no schema is called {name!r:.80}", f"{guess}`rltrack schema` lists them."
        )
    return _DIALECT | makers[found[0]]()


def _makers() -> dict[str, Callable[[], Schema]]:
    replies = {
        f"replies/{'-'.join(path)}": partial(_reply, command)
        for path, command in leaves()
        if path != ("mcp",)  # Its stdout carries the protocol.
    }
    return schema_makers() | replies | {"replies/error": refusal_schema}


def _reply(command: click.Command) -> Schema:
    assert command.callback is not None
    described = reply_schema(data=return_type(command.callback))
    if any("--dry-run" in option.opts for option in command.params):
        described["properties"]["data"]["properties"] = {"dry_run": {"type": "boolean"}}
    return described
