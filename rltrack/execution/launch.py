"""A command as the user gave it, and as it is recorded."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from rltrack.execution.child import GRACE_SECONDS
from rltrack.execution.interpreter import require_program
from rltrack.records.refusals import BadInput
from rltrack.records.scrub import scrub, scrub_arguments
from rltrack.store.transaction import Transaction
from rltrack.tracker.receipts import DETERMINISM_VARIABLES
from rltrack.tracker.workspace import Workspace

StrPath = str | os.PathLike[str]


class LaunchOptions(TypedDict, total=False):
    timeout: float | None  # In seconds. Then the whole process group gets SIGTERM,
    grace: float | None  # and after this many more, SIGKILL.
    variables: Sequence[str]  # To record: `NAME`, or `NAME=VALUE`, which also sets it.
    watch: Sequence[StrPath] | StrPath  # Logs that the command writes, or their folders.
    step_column: str | None  # Of those logs.
    output_to_stderr: bool  # Keeps the command's output off our stdout.


@dataclass(frozen=True)
class Launch:
    """It holds nothing of the repository, so that it can be sent to a worker."""

    arguments: list[str]
    folder: str
    variables: dict[str, str]  # The command's whole environment.
    named_variables: dict[str, bool]  # Those to record, and whether each was set for the command.
    timeout: float | None
    grace: float
    watch: list[str]
    step_column: str | None
    output_to_stderr: bool
    kills_leftovers: bool = False  # What the command leaves running in the background.


def take_launch(
    workspace: Workspace, command: Sequence[StrPath], options: dict[str, Any]
) -> Launch:
    """Check the command, and take its `LaunchOptions` out of `options`."""
    require_no_transaction(workspace)
    given = {key: options.pop(key, None) for key in LaunchOptions.__annotations__}
    if isinstance(command, str | bytes) or not command:
        raise BadInput(
            "missing_command",
            "a command is a list of one or more arguments",
            'Put it after `--`, or in Python write ["python", "train.py"].',
        )
    arguments, folder = [str(argument) for argument in command], workspace.locate(".")
    variables, named = dict(os.environ), dict.fromkeys(DETERMINISM_VARIABLES, False)
    for each in listed(given["variables"]):
        name, is_set, value = each.partition("=")
        if not name.isidentifier() or not (is_set or name in variables):
            raise BadInput(
                "invalid_variable",
                f"{name!r} is not the name of a variable that is set",
                "Give NAME to record its value, or NAME=VALUE to set it too.",
            )
        variables |= {name: value} if is_set else {}
        named[name] = bool(is_set)
    require_program(arguments[0], folder, variables)
    timeout, grace = given["timeout"], GRACE_SECONDS if given["grace"] is None else given["grace"]
    if not (timeout is None or 0 < timeout < math.inf) or not 0 <= grace < math.inf:
        raise BadInput(
            "invalid_timeout",
            "the timeout or the grace is not a positive number",
            "Give it in seconds.",
        )
    return Launch(
        arguments,
        folder,
        variables,
        named,
        timeout and float(timeout),
        grace,
        [workspace.locate(path) for path in listed(given["watch"])],
        given["step_column"],
        bool(given["output_to_stderr"]),
    )


def require_no_transaction(workspace: Workspace) -> None:
    if workspace.read(lambda view: isinstance(view.facts, Transaction)):
        raise RuntimeError(
            "a command cannot be run inside batch() or dry_run(), which hold the lock"
        )


def listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


def recorded_command(launch: Launch, root: str, checkpoints: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a `Command`."""
    folder = os.path.realpath(launch.folder)

    def portable(text: str) -> str:
        """A path into the checkout is spelled from the working directory."""
        flag, equals, path = text.partition("=") if not os.path.isabs(text) else ("", "", text)
        if os.path.isabs(path) and os.path.join(path, "").startswith(os.path.join(root, "")):
            return flag + equals + os.path.relpath(path, folder)
        return os.fsencode(text).decode(errors="replace")

    arguments = [portable(argument) for argument in launch.arguments]
    if os.sep in launch.arguments[0] and os.sep not in arguments[0]:
        arguments[0] = f"./{arguments[0]}"
    named: Mapping[str, str] = {
        name: portable(launch.variables[name])
        for name in launch.named_variables
        if name in launch.variables
    }
    exact = {
        "arguments": arguments,
        "variables": named,
        "watch": [*map(portable, launch.watch)],
        "checkpoints": [*map(portable, checkpoints)],
    }
    kept = scrub(exact) | {"arguments": scrub_arguments(arguments)}
    return {
        **kept,
        "folder": os.path.relpath(folder, root),
        "variables_set": sorted(name for name, is_set in launch.named_variables.items() if is_set),
        "is_redacted": kept != exact,
        "timeout": launch.timeout,
        "step_column": launch.step_column,
        "score_metric": None,
        "score_reduce": None,
    }
