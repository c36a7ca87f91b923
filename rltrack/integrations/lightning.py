"""Lightning: `Trainer(logger=RLTrackLogger("dqn", env="grid"))`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from rltrack.integrations.ancestry import holders_in
from rltrack.integrations.recorder import Adapter, Recorder, numbers_in
from rltrack.tracker.run_handle import Run

_STATUSES = {"success": "finished", "failed": "failed"}


class RLTrackLogger(Adapter, Logger):
    """Records metrics, hyperparameters and checkpoints. `options` are those of `start_run`."""

    def __init__(
        self, run: str | Run | None = None, *, checkpoints: bool = True, **options: Any
    ) -> None:
        self.recorder = Recorder(run, options)
        self._name = run if isinstance(run, str) else "rltrack"
        self._checkpoints = checkpoints
        self._settings: dict[str, Any] = {}
        # Lightning names the checkpoint folder after this before the run has an id.
        self._version = os.urandom(4).hex()

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> str:
        return self._version

    def log_hyperparams(self, params: dict[str, Any] | Namespace, *_: Any, **__: Any) -> None:
        self._settings |= vars(params) if isinstance(params, Namespace) else params

    @rank_zero_only
    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Lightning calls this once the hyperparameters are known, before the first step."""
        if model.trainer.state.fn == "fit":
            self.recorder.training_begins(model.global_step, holders_in(model))
        restored = model.trainer.ckpt_path
        self._start(restored if self._checkpoints and os.path.exists(restored or "") else None)

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._start()
        self.recorder.log(numbers_in(metrics), step)

    @rank_zero_only
    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        if self._checkpoints:
            with self.recorder.guard("find the checkpoint"):
                # `best_model_path` and `last_model_path` miss the others that are kept.
                path = checkpoint_callback._last_checkpoint_saved
                self.recorder.checkpoint(path, checkpoint_callback._last_global_step_saved)

    @rank_zero_only
    def finalize(self, status: str) -> None:
        # Lightning says "finished" when Slurm is about to requeue the job.
        self.recorder.finish(_STATUSES.get(status, "stopped"))

    def _start(self, base: str | None = None) -> None:
        if not self.recorder.is_started:
            seed = os.environ.get("PL_GLOBAL_SEED", "")  # Set by `seed_everything`.
            self.recorder.start(
                config=self._settings, seed=int(seed) if seed.isdecimal() else None, base=base
            )
