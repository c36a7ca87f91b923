"""What a view is asked: the parameters of its link."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrack.records.refusals import BadInput

if TYPE_CHECKING:
    from rltrack.api import Tracker

_ID = re.compile(r"[a-z_]+-[0-9a-f]{12,64}")


@dataclass
class Asked:
    """A view that `is_live` has a server behind it; otherwise it goes into a report."""

    tracker: Tracker
    pairs: Iterable[tuple[str, str]]
    is_live: bool

    def texts(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name and value]

    def text(self, name: str) -> str | None:
        return next(iter(self.texts(name)), None)

    def ids(self, name: str) -> list[str]:
        """Only ids, since the API would take anything else for a path, and read that file."""
        for value in self.texts(name):
            if not _ID.fullmatch(value):
                raise _bad_link(name, value, "a record's id")
        return self.texts(name)

    def id(self, name: str = "id") -> str | None:
        return next(iter(self.ids(name)), None)

    def number(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not abs(number) < 1e300:
            raise _bad_link(name, text, "a number")
        return number

    @property
    def offset(self) -> int:
        return int(min(max(self.number("offset") or 0, 0), 2**31))

    @property
    def page_size(self) -> int:
        """A report has no next page."""
        return 100 if self.is_live else 1000


def _bad_link(name: str, value: str, wanted: str) -> BadInput:
    return BadInput(
        "invalid_link",
        f"this link's {name} is {value!r:.80}, which is not {wanted}",
        "Choose a view from the menu.",
    )
