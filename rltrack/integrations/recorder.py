"""What every adapter logs through: a tracking fault is reported, and training goes on."""

from __future__ import annotations

import atexit
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import rltrack
from rltrack.integrations.ancestry import MARK, Holder, marked_run, stand_in
from rltrack.metrics.points import Number, plain_scalar
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.tracker.documents import read_document
from rltrack.tracker.run_handle import Run

RETRY_SECONDS = 300.0  # A try may wait for the store's lock, and training waits with it.
MAX_WAITING_ROWS = 1_000_000


class Row(NamedTuple):
    metrics: Mapping[str, Any]
    step: int | None
    axis: str | None


def numbers_in(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Number]:
    """A trainer's numbers, without its text, flags and arrays. Nested keys are joined by `/`."""
    numbers: dict[str, Number] = {}
    for key, given in values.items():
        if isinstance(value := plain_scalar(given), Mapping):
            numbers |= numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, int | float) and not isinstance(value, bool):
            numbers[f"{prefix}{key}"] = value
    return numbers


class Recorder:
    """Starts a run under the name given, or logs to a `Run` that the script will finish itself.

    Only a mistake in the set-up raises, such as an unknown environment, and only at the first
    start, when no training is lost by it.
    """

    def __init__(self, run: str | Run | None, options: Mapping[str, Any]) -> None:
        self.run: Run | None = run if isinstance(run, Run) else None
        self._name = None if isinstance(run, Run) else run
        self.options = dict(options)
        self.is_started = self._is_borrowed = self.run is not None
        self._is_open = self._is_borrowed
        self._found: dict[str, Any] = {}
        self._waiting: list[Row] = []
        self._retry_at = 0.0
        self._has_trained = False
        self.trained_by: str | None = None  # The run that last trained the weights before this one.
        self._holders: Sequence[Holder] = ()
        self._is_first_run = True
        self._faults: Counter[str] = Counter()

    def start(self, *, may_raise: bool = True, **found: Any) -> None:
        """`found` is what the trainer knows; the user's options win. An ended run is resumed."""
        if self.is_started:
            return
        self._found, is_first = found, self.run is None and not self._waiting
        try:
            self._open()
        except Exception as error:
            if may_raise and is_first and _is_a_mistake(error):
                raise
            self._report("start the run, so its metrics wait in memory", error)
            atexit.register(self._rescue)
        self.is_started = True

    def log(self, metrics: Mapping[str, Any], step: int | None, axis: str | None = None) -> None:
        if not self._is_open and time.monotonic() > self._retry_at:
            self._retry()
        with self.guard("log metrics"):
            self._has_trained |= bool(step)
            if self._is_open and self.run is not None:
                self.run.log(metrics, step, axis=axis)
            elif len(self._waiting) < MAX_WAITING_ROWS:
                self._waiting.append(Row(metrics, step, axis))
            else:
                raise MemoryError(f"{MAX_WAITING_ROWS:,} rows are waiting already")

    def checkpoint(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        with self.guard(f"record the checkpoint {os.fspath(path)}"):
            if self.run is None:
                raise RuntimeError("the run has not started")
            self.run.checkpoint(path, step)

    def finish(self, status: str = "finished", reason: str | None = None) -> None:
        if self.is_started and not self._is_borrowed:
            if not self._is_open:
                self._retry()
            with self.guard("finish the run"):
                self._close(status, reason)
            self.is_started = False
            self._rescue()
        for doing, times in self._faults.items():
            if times > 1:
                notify(f"in all, {times:,} attempts failed to {doing}")
        self._faults.clear()

    def training_begins(self, step: int, holders: Sequence[Holder] = ()) -> None:
        """To count from 0 again, or to go on from another run's weights, is to make a new run."""
        last = marked_run(holders)
        is_foreign = self.run is not None and last not in (None, self.run.id, self.trained_by)
        if ((step == 0 and self._has_trained) or is_foreign) and not self._is_borrowed:
            self.finish("stopped", "its training was interrupted")
            self._forget_run()
        self.trained_by, self._holders = last, holders
        if self._is_open:
            self._mark_weights()

    def rewind(self, step: int) -> None:
        """The trainer went back to a checkpoint, and will log `step` anew."""
        self.finish("stopped", "the trainer went back to a checkpoint")
        self.start(may_raise=False, **self._found | {"from_step": step})

    @contextmanager
    def guard(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001  Not even a fault of ours may end the training.
            self._report(doing, error)

    def _open(self) -> None:
        self._retry_at = time.monotonic() + RETRY_SECONDS
        if self._is_open:  # Its finish failed.
            return
        if self.run is not None:
            try:
                kept = {"env": self._env(), "from_step": self._found.get("from_step")}
                self.run = rltrack.start_run(resume=self.run.id, **kept)
            except Refusal as refusal:
                if refusal.code not in ("resume_mismatch", "environment_was_mutated"):
                    raise
                notify(f"{refusal.message}, so this is a new run")
                self._forget_run()
        self.run = self.run or rltrack.start_run(self._name, **self._settings())
        self._is_open = True
        self._mark_weights()
        waiting, self._waiting = self._waiting, []
        for row in waiting:
            self.log(*row)

    def _mark_weights(self) -> None:
        holders, self._holders = self._holders, ()
        for holder in holders:
            holder[MARK] = self.run and self.run.id

    def _forget_run(self) -> None:
        self.run, self._is_open, self._has_trained, self._is_first_run = None, False, False, False
        self.options |= {"resume": None, "from_step": None}

    def _settings(self) -> dict[str, Any]:
        is_resumed = self.options.get("resume") is not None
        # A resumed run keeps the settings that it began with.
        found = {k: v for k, v in self._found.items() if (k == "from_step") == is_resumed}
        settings = found | self.options
        if found.get("config") and self.options.get("config") is not None:
            own = read_document(self.options["config"], "config")
            settings["config"] = found["config"] | own
        # The user's base is where the first run began, and the weights have moved on since.
        is_base_given = self._is_first_run and settings.get("base") is not None
        if self.trained_by and not (is_base_given or is_resumed):
            settings["base"] = found.get("base") or stand_in(self.trained_by)
        return settings | {"env": self._env()}

    def _env(self) -> Any:
        env = self.options.get("env", self._found.get("env"))
        return env() if callable(env) else env

    def _retry(self) -> None:
        with self.guard("start the run, so its metrics wait in memory"):
            self._open()

    def _close(self, status: str, reason: str | None) -> None:
        if self.run is None or not self._is_open:
            return
        try:
            self.run.finish(status=status, reason=reason)
        except Refusal as refusal:
            if refusal.code != "run_has_no_metrics":
                raise
            notify(f"{refusal.message}, so it has failed")
            self.run.finish(status="failed", reason="it logged no finite value")
        self._is_open = False

    def _rescue(self) -> None:
        """Put the rows that never reached a run where `run import` can read them."""
        atexit.unregister(self._rescue)
        if not self._waiting:
            return
        rows, self._waiting = self._waiting, []
        with self.guard(f"save {len(rows):,} unrecorded rows, which are lost"):
            descriptor, path = tempfile.mkstemp(".ndjson", "rltrack-unrecorded-")
            with open(descriptor, "w", encoding="utf-8") as file:
                for position, (metrics, step, axis) in enumerate(rows):
                    for metric, value in numbers_in(metrics).items():
                        event = {"step": position if step is None else int(step), "metric": metric}
                        file.write(json.dumps(event | {"axis": axis, "value": value}) + "\n")
            notify(f"the run was not recorded; to add it: rltrack run import {path} --env ENV")

    def _report(self, doing: str, error: Exception) -> None:
        self._faults[doing] += 1
        if self._faults[doing] == 1:
            cause = f"{error.message}. {error.hint}" if isinstance(error, Refusal) else repr(error)
            notify(f"could not {doing}: {cause}")


def _is_a_mistake(error: Exception) -> bool:
    if isinstance(error, Refusal):
        return not error.retryable and error.code != "store_write_failed"
    return isinstance(error, TypeError) and "unexpected keyword" in str(error)


class Adapter:
    """What the script sees of any adapter."""

    recorder: Recorder

    @property
    def run(self) -> Run | None:
        """None until training has begun."""
        return self.recorder.run

    def checkpoint(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """Record weights that the script saved itself, during training or after it."""
        self.recorder.checkpoint(path, step)
