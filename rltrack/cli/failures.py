"""Turning whatever went wrong into a message or a JSON reply, and an exit status."""

from __future__ import annotations

import contextlib
import errno
import json

import click

from rltrack.cli.text import emit, line, paint
from rltrack.records.refusals import BadInput, Refusal, internal_error

_INTERRUPTED = 130


def report(error: Exception, as_json: bool) -> int:
    if isinstance(error, click.Abort):
        return _INTERRUPTED
    if isinstance(error, click.exceptions.NoArgsIsHelpError) and not as_json:
        error.show()
        return BadInput.exit_status
    refusal = _as_refusal(error)
    if as_json:
        from rltrack.tracker.results import as_json as plain

        with contextlib.suppress(OSError):  # Stdout may be the very thing that failed.
            click.echo(json.dumps({"ok": False, "error": plain(refusal.as_fields())}))
            return refusal.exit_status
    heading = paint(f"error ({refusal.code}):", "red")
    emit([line(heading, " ", refusal.message), f"hint: {refusal.hint}"], to_stderr=True)
    return refusal.exit_status


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, click.ClickException):
        code = "missing_argument" if isinstance(error, click.MissingParameter) else "invalid_usage"
        is_bare = isinstance(error, click.exceptions.NoArgsIsHelpError)
        message = "a command is missing" if is_bare else error.format_message()
        return BadInput(code, message, _filter_hint(error) or _usage_hint(error))
    if isinstance(error, UnicodeEncodeError):
        return BadInput("invalid_value", "an argument or file name is not UTF-8", "Rename it.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal("disk_full", f"cannot write: {error.strerror}", "Free some space.")
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return Refusal("file_write_failed", f"cannot write: {error}", "Use a writable disk.")
    return internal_error(error)


def _filter_hint(error: click.ClickException) -> str | None:
    """Other listings have a flag for each filter, where that of runs has `--where`."""
    from rltrack.tracker.where import FIELDS

    if isinstance(error, click.NoSuchOption) and error.ctx:
        field = error.option_name.removeprefix("--")
        if field in (*FIELDS, "tag") and any(p.name == "where" for p in error.ctx.command.params):
            return f"Filter with --where, as in `--where {field}=VALUE`."
    return None


def _usage_hint(error: click.ClickException) -> str:
    if (context := getattr(error, "ctx", None)) is None:
        return "See `rltrack --help`."
    example = (context.command.epilog or "").lstrip("\b\n") if context.parent else ""
    return f"See `{context.command_path} --help`. {example}".strip()
