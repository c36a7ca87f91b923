"""Handles for processes that add to a run which they did not start. None needs the store."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from functools import cache
from typing import Any

from rltrack.metrics.points import as_step
from rltrack.metrics.spool import SpoolWriter
from rltrack.records.documents import FORMATS
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput
from rltrack.system import replace_file
from rltrack.tracker.checkpoints import Saved, Weights
from rltrack.tracker.digests import file_digest, pin_digest, weights_digest
from rltrack.tracker.documents import read_document
from rltrack.tracker.files import unreadable
from rltrack.tracker.loaded_code import outdated_modules
from rltrack.tracker.receipts import this_machine
from rltrack.tracker.references import Reference, reported_digest
from rltrack.tracker.run_handle import Run, Write
from rltrack.tracker.run_inputs import RunOptions, capture_if_live, given_options, stored_form
from rltrack.tracker.runs import Finished
from rltrack.tracker.tickets import TICKET_VARIABLE, Ticket, read_ticket

_ticket_at = cache(read_ticket)  # One for the process, so that joining again goes on counting.
_LARGEST_HASHED_BYTES = 16 << 20  # A named file may be a data set, which git does not even track.
_joined: set[tuple[int, str]] = set()


def run_elsewhere(
    name: str | None,
    resume: Reference | None,
    from_step: int | None,
    options: RunOptions,
    root: str | None = None,
) -> Run | None:
    """The handle of a process that is not to start a run of its own, if this is one."""
    if not _is_first_rank():
        given_options(options)
        return SilentRun(name or "run")
    path = os.environ.get(TICKET_VARIABLE)
    ticket = _ticket_at(path) if path else None
    if ticket is None or root not in (None, ticket.root):
        return None
    if resume is not None and not _names(ticket, os.fspath(resume)):
        return None
    has_settings = resume is None and any(value is not None for value in options.values())
    joiner, addendum = (os.getpid(), ticket.run), _addendum(options, ticket.root)
    if has_settings and (joiner in _joined or not _is_first_claim(ticket, addendum)):
        return None  # A script's second run, such as its next seed, is a run of its own.
    if from_step is not None:
        ticket.next_steps[None] = as_step(from_step)
        notify("under `run exec`, from_step rewinds nothing: use `run resume RUN --from-step N`")
    outdated_modules(ticket.root)  # To meet them now, for the sake of a later run.
    run = JoinedRun(ticket)
    run._post(addendum)
    _joined.add(joiner)
    return run


def _is_first_claim(ticket: Ticket, addendum: dict[str, Any]) -> bool:
    """Or it equals the first. Making a link is atomic, with its target for content."""
    claim = json.dumps([addendum.get(key) for key in ("seed", "config", "group")], sort_keys=True)
    digest, path = hashlib.sha256(claim.encode()).hexdigest(), ticket.path("claim")
    try:
        os.symlink(digest, path)
    except FileExistsError:
        return os.readlink(path) == digest
    except OSError:
        pass  # The disk is full, which the handle will report.
    return True


def _is_first_rank() -> bool:
    """`RANK` alone may be anybody's variable. Lightning's launcher sets only the other two."""
    variables = os.environ
    if "WORLD_SIZE" not in variables and "LOCAL_RANK" not in variables:
        return True
    names = ["RANK"] if "RANK" in variables else ["LOCAL_RANK", "NODE_RANK"]
    return not any(variables.get(n, "").isdecimal() and int(variables[n]) for n in names)


def _names(ticket: Ticket, reference: str) -> bool:
    return reference == ticket.name or (len(reference) > 7 and ticket.run.startswith(reference))


def _addendum(options: RunOptions, root: str) -> dict[str, Any]:
    """Files are read here, where the script's relative paths mean what it meant."""
    from rltrack.records.models.runs import Addendum
    from rltrack.tracker.run_settings import SETTINGS

    said = given_options(options)
    if captured := capture_if_live(said, root):
        said["captured"] = captured
        said["digests"] = _digests(root, [*captured.spec["sources"], *captured.named_files])
        del said["env"]
    elif isinstance(env := said.get("env"), str | os.PathLike):
        is_file = os.fspath(env).lower().endswith(tuple(FORMATS)) and os.path.isfile(env)
        said["env"] = os.path.relpath(os.path.realpath(env), root) if is_file else os.fspath(env)
    elif env is not None:
        said["env"] = read_document(env, "spec")
    for role in said.keys() & {"config", "receipt"}:
        said[role] = stored_form(read_document(said[role], role))
    Addendum.checked({"attempt": 1} | {key: said.get(key) for key in SETTINGS})
    weights = {role: _weigh(said.pop(role), root) for role in ("base", "policy") if role in said}
    return {"kind": "addendum", **said, "weights": weights, "machine": this_machine()}


def _digests(root: str, paths: list[str]) -> dict[str, str]:
    """A job runs in a copy, and the checkout may have changed by the time that it reports."""
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if os.path.getsize(file := os.path.join(root, path)) <= _LARGEST_HASHED_BYTES:
                found[path] = file_digest(None, file, pin_digest)
    return found


def _weigh(checkpoint: Reference, root: str) -> Weights:
    given = os.fspath(checkpoint)
    if (digest := reported_digest(given)) or not os.path.exists(given):
        return Weights(given, digest)
    real = os.path.realpath(given)
    inside = real.removeprefix(os.path.join(root, ""))
    try:
        digest = weights_digest(None, real)
    except OSError as error:
        raise unreadable(given, error) from None
    return Weights(given, digest, os.path.basename(real) if inside == real else inside)


class JoinedRun(Run):
    """It leaves spools and requests in its ticket's folder, for the run's owner to record."""

    def __init__(self, ticket: Ticket, *, may_end: bool = True) -> None:
        super().__init__(ticket, holds_run=False, may_end=may_end)

    def _checkpoint(self, checkpoint: Reference, step: int | None, name: str | None) -> Saved:
        weights = _weigh(checkpoint, self.ticket.root)
        if weights.sha256 is None:
            raise unreadable(weights.given, FileNotFoundError("there is no such file or folder"))
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise BadInput("empty_name", "the checkpoint's name is empty", "Name it with text.")
        return self._post_checkpoint(weights, step, name)

    def _finish(self, status: str, reason: str | None, exit_code: int | None) -> Finished:
        try:
            replace_file(self.ticket.path("outcome"), json.dumps([status, reason]).encode())
        except OSError:
            return self._end_at_exit(status, reason)
        self._close()
        return Finished(self.id, False, self.name, status)

    def _hand_in(self, full: list[SpoolWriter]) -> None:
        """Closing them is enough: the store's next writer seals every closed spool."""


_workers: dict[tuple[int, str, int], Run] = {}


def worker_handle(ticket: Ticket) -> Run:
    """What a pickled run becomes: one for each process, however many tasks carry it."""
    key = os.getpid(), ticket.run, ticket.attempt
    if key not in _workers:
        _workers[key] = JoinedRun(ticket, may_end=False)
    return _workers[key]


class SilentRun(Run):
    """For the ranks above 0. It takes the same calls, and records nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(Ticket("", name, 1, {}, "", ""), holds_run=False)

    def __reduce__(self) -> Any:
        return SilentRun, (self.name,)

    def _write(self, write: Write) -> None:
        self._require_open()

    def _checkpoint(self, checkpoint: Reference, step: int | None, name: str | None) -> Saved:
        return Saved("", False, "", "reported")

    def _finish(self, status: str, reason: str | None, exit_code: int | None) -> Finished:
        self._close()
        return Finished(self.id, False, self.name, status)

    def _hand_in(self, full: list[SpoolWriter]) -> None:
        """It never has a spool."""
