"""Every way in which rltrack says no."""

from __future__ import annotations

import os
from typing import Any


class Refusal(Exception):
    """A code for programs, a message that names the cause, and a hint that gives the next step."""

    exit_status = 4
    retryable = False

    def __init__(
        self, code: str, message: str, hint: str, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(code, message, hint, details)  # All four, so it unpickles from a worker.
        self.code, self.message, self.hint = code, message, hint
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.message}\nhint: {self.hint}"

    def as_fields(self) -> dict[str, Any]:
        """The `error` of a reply."""
        fields = ("code", "message", "hint", "retryable", "details")
        return {field: getattr(self, field) for field in fields}


class BadInput(Refusal):
    """An argument or a file cannot be used."""

    exit_status = 2


class NotFound(Refusal):
    """A reference names nothing."""

    exit_status = 3


class TryAgain(Refusal):
    """Contention or an unreachable remote: the same call may succeed later."""

    retryable = True


class Fault(Refusal):
    """A fault of ours, dressed so that a front end can report it."""

    exit_status = 1


def internal_error(error: Exception) -> Fault:
    """Under RLTRACK_DEBUG it raises the error instead, for its traceback."""
    if os.environ.get("RLTRACK_DEBUG"):
        raise error
    return Fault(
        "internal_error",
        f"{type(error).__name__}: {error}",
        "This is a fault in rltrack. Please report it, with the output under RLTRACK_DEBUG=1.",
    )
