"""Where an imported run or score came from."""

from __future__ import annotations

from typing import Annotated

from pydantic import StringConstraints

from rltrack.records.models.base import Body, Name, Step, Text

Digest = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]  # BLAKE3


class RunImport(Body):
    """A log was read into a run. One that has grown since gets a further record."""

    kind = "run_import"
    needs = (("about", "run"),)

    digest: Digest  # Of its points, whatever the path or the separator.
    format: Name
    files: list[Text]  # From the repository's root; only the name of one outside it.
    asked_name: Name  # Before any suffix.
    step_column: Text | None
    began_ms: Step | None  # The log's earliest time.


class EvalImport(Body):
    """A score was read from an evaluation harness's results."""

    kind = "eval_import"
    needs = (("about", "eval"),)

    digest: Digest  # Of the whole results document.
    format: Name
    file: Text
    task: Text
    metric: Text
    standard_error: float | None
    reported: dict[Name, Text]  # What the file says of the model, the task and the harness.
