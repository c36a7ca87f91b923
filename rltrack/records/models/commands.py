"""A command that rltrack ran, in enough detail to run it again."""

from __future__ import annotations

from pydantic import Field, PositiveFloat

from rltrack.records.models.base import Model, Name


class Command(Model):
    """Paths in the checkout are relative, so that it reads the same in every clone."""

    noun = "command"

    arguments: list[str] = Field(min_length=1)
    folder: str  # Its working directory, from the repository's root.
    variables: dict[Name, str]  # Only those that bear on determinism, or that the user named.
    variables_set: list[Name]  # Those of them that were set for it, rather than inherited.
    is_redacted: bool  # A secret or a private path was taken out, so it cannot run as it stands.
    timeout: PositiveFloat | None
    watch: list[str]  # The logs that were followed.
    checkpoints: list[str]  # What it was to write, to be recorded when it ends.
    step_column: Name | None
    score_metric: Name | None  # For a scorer: which metric was the score,
    score_reduce: Name | None  # and how several values of it became one.
