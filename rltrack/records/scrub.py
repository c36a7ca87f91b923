"""Taking secrets out of what we capture. It happens before hashing, since history is permanent."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

REDACTED = "[redacted]"
_SECRET_KEY = re.compile(r"(^|[_.-])(token|secret|password|passwd|api[_-]?key)$", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?=@)")


def scrub(value: Any) -> Any:
    """Of plain JSON values."""
    if isinstance(value, dict):
        return {k: REDACTED if _SECRET_KEY.search(k) else scrub(v) for k, v in value.items()}
    if isinstance(value, list):
        return [scrub(item) for item in value]
    return _URL_CREDENTIALS.sub(REDACTED, value) if isinstance(value, str) else value


def scrub_arguments(arguments: Sequence[str]) -> list[str]:
    """Of a command line: `--hub_token X` and `--hub_token=X` both lose X."""
    kept = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        key, equals, _ = argument.partition("=")
        if previous.startswith("-") and _SECRET_KEY.search(previous):
            kept.append(REDACTED)
        else:
            kept.append(
                f"{key}={REDACTED}" if equals and _SECRET_KEY.search(key) else scrub(argument)
            )
    return kept
