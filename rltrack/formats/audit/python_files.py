"""Auditing one Python file."""

from __future__ import annotations

import ast
import warnings

from rltrack.formats.audit.findings import FileReport
from rltrack.formats.audit.names import PRICE_WORDS, SURFACE_WORDS, role_of_file, surface_of
from rltrack.formats.audit.programs import BEHAVIOUR_WORDS, NAMES_A_LIBRARY, PROGRAM_WORDS, Program
from rltrack.formats.audit.surfaces import DRAWS, Surfaces
from rltrack.formats.audit.syntax import calls_in, lines_holding, statements_on

_TASK_WORDS = (*SURFACE_WORDS, "def step(", "def _step(", "def step_env(")
_TASK_IDS = tuple(f"{call}(" for call in ("make", "make_vec", "make_vec_env", "register"))


def read_python(report: FileReport, text: str) -> None:
    lowered, name = text.lower(), report.file.rpartition("/")[2]
    is_named = bool(role_of_file(report.file) or surface_of(name)) or name == "__main__.py"
    imports = lines_holding(lowered, ["import "])
    lines = [line for line in imports if NAMES_A_LIBRARY.search(report.lines[line - 1])]
    lines += lines_holding(lowered, ["tensorboard", *(_TASK_IDS if "-v" in lowered else ())])
    starts = lines_holding(lowered, PROGRAM_WORDS)
    lines += lines_holding(lowered, BEHAVIOUR_WORDS) if starts or is_named else []
    if of_the_task := lines_holding(lowered, _TASK_WORDS):
        lines += [*of_the_task, *lines_holding(lowered, [*PRICE_WORDS, *DRAWS])]
    if not (lines or is_named):
        return  # Parsing takes most of the time, and most files hold nothing.
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    outermost = [statement.lineno for statement in module.body] if is_named else []
    lines = sorted([*lines, *starts, *outermost])
    program = Program(report)
    surfaces = Surfaces(report, module, has_rewards="reward" in lowered)
    for placed in statements_on(module, lines, surface_of):
        calls = list(calls_in(placed.statement))
        program.read(placed, calls)
        surfaces.read(placed, calls)
    program.conclude()
