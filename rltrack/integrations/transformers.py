"""transformers and TRL: `Trainer(..., callbacks=[RLTrackCallback("grpo", env="math")])`."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from rltrack.integrations.ancestry import holders_in, marked_run
from rltrack.integrations.recorder import Adapter, Recorder, numbers_in
from rltrack.tracker.run_handle import Run

# They do not shape what is learnt, and the seeds of a group must have equal configs.
_NOT_SETTINGS = frozenset(
    {"output_dir", "logging_dir", "run_name", "seed", "local_rank", "resume_from_checkpoint"}
)


class RLTrackCallback(Adapter, TrainerCallback):
    """Records a trainer's logs and checkpoints. `options` are those of `rltrack.start_run`.

    A model that was loaded from a folder is the run's base. With `checkpoints=False`, no weights
    are hashed.
    """

    def __init__(
        self, run: str | Run | None = None, *, checkpoints: bool = True, **options: Any
    ) -> None:
        self.recorder = Recorder(run, options)
        self._checkpoints = checkpoints

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if state.is_world_process_zero:
            # Each checkpoint's trainer_state.json keeps the first, and a resume restores it.
            holders = [state.stateful_callbacks, *holders_in(given["model"])]
            self.recorder.training_begins(state.global_step, holders)
            from_step = state.global_step + 1 if state.global_step else None
            self.recorder.start(**self._found(args, state, given), from_step=from_step)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if not state.is_world_process_zero:
            return
        is_training = self.recorder.is_started
        if not is_training:  # `evaluate()` was called before or after `train()`.
            self.recorder.start(may_raise=False, **self._found(args, state, given))
        self.recorder.log(numbers_in(given["logs"]), state.global_step)
        if not is_training:
            self.recorder.finish()

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if state.is_world_process_zero and self._checkpoints:
            with self.recorder.guard("find the checkpoint"):
                run = marked_run([state.stateful_callbacks])
                if (folder := _checkpoint_folder(args, state, run)) is None:
                    raise FileNotFoundError(f"it is not under {args.output_dir}")
                self.recorder.checkpoint(folder, state.global_step)

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        self.recorder.finish()

    def _found(
        self, args: TrainingArguments, state: TrainerState, given: dict[str, Any]
    ) -> dict[str, Any]:
        model, kind = getattr(given.get("model"), "name_or_path", ""), type(args).__name__
        settings = {key: value for key, value in args.to_dict().items() if key not in _NOT_SETTINGS}
        trained_by = self.recorder.trained_by
        # A trainer that is past step 0 has been restored from one of its checkpoints.
        base = _checkpoint_folder(args, state, trained_by) if state.global_step else None
        if base is None and trained_by is None and os.path.isdir(model):
            base = Path(model)
        return {
            "algorithm": kind.removesuffix("Config").lower() if kind.endswith("Config") else None,
            "seed": args.seed,
            "config": settings | {"model": model},
            "base": base if self._checkpoints else None,
        }


def _checkpoint_folder(
    args: TrainingArguments, state: TrainerState, run: str | None
) -> Path | None:
    """The one that `run` saved at this step. In a search, no callback is told a trial's folder."""
    trial = "*/" if state.is_hyper_param_search else ""
    pattern = f"{trial}{PREFIX_CHECKPOINT_DIR}-{state.global_step}/trainer_state.json"
    for path in Path(args.output_dir or "").glob(pattern):
        with suppress(OSError, ValueError):  # Another trial may be writing or removing its own.
            if marked_run([json.loads(path.read_bytes()).get("stateful_callbacks", {})]) == run:
                return path.parent
    return None
