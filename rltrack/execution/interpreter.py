"""Finding the Python that a command will run in, and asking it what is installed."""

from __future__ import annotations

import inspect
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from rltrack.execution.child import cannot_run
from rltrack.records.notices import notify
from rltrack.tracker import machine_probe
from rltrack.tracker.receipts import Machine, this_machine

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def find_program(name: str, folder: str, variables: Mapping[str, str]) -> str | None:
    wanted = os.path.join(folder, name) if os.sep in name else name
    found = shutil.which(wanted, path=variables.get("PATH"))
    return found and os.path.abspath(found)  # Following links would leave a virtual environment.


def require_program(name: str, folder: str, variables: Mapping[str, str]) -> str:
    if (found := find_program(name, folder, variables)) is None:
        raise cannot_run(name, "there is no such executable")
    return found


def find_interpreter(
    arguments: Sequence[str], folder: str, variables: Mapping[str, str]
) -> str | None:
    """The one that the command or its `#!` line names, or else the one on its PATH."""
    program = find_program(arguments[0], folder, variables)
    words = [arguments[0], *_shebang(program), *arguments[1:], "python", "python3"]
    named = (word for word in words if _PYTHON.fullmatch(os.path.basename(word)))
    return next(filter(None, (find_program(word, folder, variables) for word in named)), None)


def _shebang(program: str | None) -> list[str]:
    try:
        with open(program or "", "rb") as file:
            line = file.readline(1024)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def machine_of(python: str | None, folder: str, variables: Mapping[str, str]) -> Machine:
    """A command that has no Python has no library versions."""
    versions: dict[str, str] = {}
    try:
        if python is not None:
            answer = subprocess.run(
                [python, "-c", inspect.getsource(machine_probe)],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
                check=True,
            )
            versions = dict(json.loads(answer.stdout.rpartition(b"\n")[2]))
    except (OSError, ValueError, TypeError, subprocess.SubprocessError) as error:
        notify(f"{python} did not list its libraries ({type(error).__name__}), so none is known")
    return this_machine(variables)._replace(versions=versions)
