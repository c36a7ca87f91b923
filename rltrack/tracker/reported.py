"""Recording what happened elsewhere, as a file reports it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rltrack.records.edges import Edge
from rltrack.records.models.base import Body
from rltrack.records.record import short
from rltrack.records.refusals import Refusal
from rltrack.records.scrub import scrub_label
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.results import Written
from rltrack.tracker.view import View

_REPORTED_KINDS = ("run", "resume", "snapshot", "finish", "eval")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class ReportedView(View):
    """Its events follow from the file alone, and name no commit of this checkout.

    Two clones that import one file so write the same records, which a merge holds once. Who
    imported it, and when, is in a record of its own.
    """

    def __init__(self, view: View, digest: str, clock_ms: int | None) -> None:
        super().__init__(view.workspace, view.facts, view.spools)
        self._view, self._digest, self._clock_ms = view, digest, clock_ms
        self.checkout = view.checkout

    def add(self, body: Body, edges: Iterable[Edge] = ()) -> Written:
        if body.kind not in _REPORTED_KINDS:  # Such as this checkout's declaration of a version.
            return self._view.add(body, edges)
        written = super().add(body, edges)
        if self.facts.about(written.id, "purge"):  # The same file gives the same secret.
            raise Refusal(
                "was_purged",
                f"this would bring back {short(written.id)}, which was purged",
                "Take the secret out of its files, or leave them out with --exclude.",
            )
        return written

    def _event(self) -> dict[str, str | None]:
        now_ms = (datetime.now(UTC) - _EPOCH) // timedelta(milliseconds=1)
        time = ""  # Unknown. One in the future would sort after what is later said of the record.
        if self._clock_ms is not None and self._clock_ms <= now_ms:
            time = f"{_EPOCH + timedelta(milliseconds=self._clock_ms):%Y-%m-%dT%H:%M:%S.%f}Z"
        return {"author": "import", "time": time, "commit": None, "nonce": self._digest[:16]}


def stored_path(files: WorktreeFiles, path: Path) -> str:
    """A path outside the checkout may name a person, and an event file's name holds a host's."""
    text = files.relative(str(path)) or path.name
    before, mark, after = text.rpartition("tfevents.")
    text = before + mark + after.partition(".")[0] if mark and "/" not in after else text
    return scrub_label(text.encode(errors="replace").decode())
