"""Running a command with the files that it reports through, and following them."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rltrack.execution.child import Exit, Relay, run_child
from rltrack.execution.launch import Launch
from rltrack.metrics.points import Points, SeriesKey
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.tracker.metric_lines import MetricLines
from rltrack.tracker.sealing import remove_spool
from rltrack.tracker.tickets import COMMAND_FILES, TICKET_VARIABLE, Ticket, write_ticket

_POLL_SECONDS = 0.2
# A command inside another must not report to the outer one by mistake.
_OURS = ("RLTRACK_RUN", "RLTRACK_FROM_STEP", "RLTRACK_CHECKPOINT", "RLTRACK_SEED")


class Outcome(NamedTuple):
    status: str
    reason: str | None
    exit: Exit


def supervise(
    launch: Launch,
    ticket: Ticket,
    relay: Relay,
    take: Callable[[SeriesKey, Points], None],
    *,
    told: dict[str, object],
    on_poll: Callable[[], None] = lambda: None,
    mend: Callable[[bytes], bytes] | None = None,
    stdout: int | None = None,
) -> Outcome:
    """`take` gets the points of RLTRACK_METRICS and of the watched logs. No store is needed.

    A script that joins leaves its own spools and requests in the ticket's folder.
    """
    lines, watcher = MetricLines(ticket.path("lines"), mend), None
    if launch.watch:
        from rltrack.execution.watching import LogWatcher

        watcher = LogWatcher(launch.watch, launch.step_column)

    def poll() -> None:
        for key, points in lines.read():
            take(key, points)
        for key, points in watcher.poll() if watcher else ():
            take(key, points)
        on_poll()

    variables = {name: value for name, value in launch.variables.items() if name not in _OURS}
    variables |= {name: str(value) for name, value in told.items() if value is not None}
    try:
        variables |= _hand_over(ticket, lines)
        with _polling(poll):
            ended = run_child(
                launch.arguments,
                launch.folder,
                variables,
                relay,
                timeout=launch.timeout,
                grace=launch.grace,
                kills_leftovers=launch.kills_leftovers,
                stdout=2 if stdout is None and launch.output_to_stderr else stdout,
            )
        for key, points in lines.read(is_last=True):
            take(key, points)
        try:
            for key, points in watcher.drain(may_be_torn=ended.code < 0) if watcher else ():
                take(key, points)
        except (Refusal, OSError) as error:
            notify(
                f"the end of the watched logs is not recorded: {getattr(error, 'message', error)}"
            )
        if ended.status == "finished":  # A script may catch its own failure, and exit with 0.
            with contextlib.suppress(FileNotFoundError), open(ticket.path("outcome")) as file:
                status, reason = json.load(file)
                return Outcome(status, reason, ended)
        return Outcome(ended.status, ended.reason, ended)
    finally:
        for suffix in COMMAND_FILES:
            remove_spool(ticket.path(suffix))


def _hand_over(ticket: Ticket, lines: MetricLines) -> dict[str, str]:
    try:
        path = write_ticket(ticket)
        open(lines.path, "ab").close()
    except OSError as error:
        raise Refusal(
            "store_write_failed",
            f"cannot write in {ticket.folder}: {error.strerror}; the command was not started",
            "Check its permissions and free space, then try again.",
        ) from None
    return {TICKET_VARIABLE: path, "RLTRACK_METRICS": lines.path}


@contextlib.contextmanager
def _polling(poll: Callable[[], None]) -> Iterator[None]:
    """In a thread, so that a busy store delays neither a signal nor the time limit."""
    is_over, reported = threading.Event(), set()

    def keep_polling() -> None:
        while not is_over.wait(_POLL_SECONDS):
            try:
                poll()
            except (Refusal, OSError) as error:
                if (kind := getattr(error, "code", type(error))) not in reported:
                    reported.add(kind)
                    notify(f"recording is held up: {getattr(error, 'message', error)}")

    thread = threading.Thread(target=keep_polling, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
