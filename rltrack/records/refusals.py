"""Every way in which rltrack says no."""

from __future__ import annotations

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


class BadInput(Refusal):
    """An argument or a file cannot be used."""

    exit_status = 2


class NotFound(Refusal):
    """A reference names nothing."""

    exit_status = 3


class TryAgain(Refusal):
    """Contention or an unreachable remote: the same call may succeed later."""

    retryable = True
