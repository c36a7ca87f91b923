"""Running jobs here, on Ray or on Slurm, behind one interface."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rltrack.records.refusals import BadInput

if TYPE_CHECKING:
    from rltrack.execution.executors.interface import Executor

# For each: its module, its class, and the library that the extra of the same name installs.
_BACK_ENDS = {
    "local": ("local", "LocalExecutor", None),
    "ray": ("on_ray", "RayExecutor", "ray"),
    "slurm": ("on_slurm", "SlurmExecutor", "submitit"),
}
EXECUTORS = tuple(_BACK_ENDS)


def make_executor(name: str, folder: str, options: Mapping[str, str] | None = None) -> Executor:
    """Refuses one that cannot work here. Nothing starts until its `with` block is entered.

    Each job gets a folder inside `folder`.
    """
    if name not in _BACK_ENDS:
        raise BadInput(
            "invalid_executor", f"{name!r:.40} is no executor", f"Give {', '.join(EXECUTORS)}."
        )
    module, kind, library = _BACK_ENDS[name]
    if library and importlib.util.find_spec(library) is None:
        raise BadInput(
            "executor_unavailable",
            f"the {name} executor needs {library}, which is not installed",
            f"Run `pip install 'rltrack[{name}]'`, or use --executor local.",
        )
    back_end = getattr(importlib.import_module(f"{__name__}.{module}"), kind)
    executor: Executor = back_end(folder, dict(options or {}))
    return executor
