"""The end of a reservation."""

from __future__ import annotations

from typing import Literal

from rltrack.records.models.approvals import Amounts
from rltrack.records.models.base import Body


class Settlement(Body):
    """What a job used of the spend that it cites. The charge is derived from the two."""

    kind = "settlement"
    needs = (("about", "approval"), ("follows", None), ("cites", "spend"))

    outcome: Literal["finished", "failed", "crashed"]
    used: Amounts  # Only what was measured or reported.
