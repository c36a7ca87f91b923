"""A disk that is full, read-only or failing, as a refusal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rltrack.records.refusals import Refusal


@contextmanager
def storage_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(
            "store_write_failed",
            f"cannot write to the store: {error}",
            "Check the repository's permissions and free space, then try again.",
        ) from None
