"""Stable-Baselines3: `model.learn(100_000, callback=RLTrackCallback("ppo"))`."""

from __future__ import annotations

import inspect
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, filter_excluded_keys

from rltrack.integrations.ancestry import MARK, unknown_run
from rltrack.integrations.recorder import Adapter, Recorder, numbers_in
from rltrack.tracker.run_handle import Run

# They do not shape what is learnt, and the seeds of a group must have equal configs.
_NOT_SETTINGS = frozenset({"self", "env", "seed", "verbose", "tensorboard_log", "device"})


class RLTrackCallback(Adapter, BaseCallback):
    """Records all that the model's logger writes. `options` are those of `rltrack.start_run`.

    The environment, algorithm, seed and hyperparameters are taken from the model.
    """

    def __init__(self, run: str | Run | None = None, **options: Any) -> None:
        super().__init__()
        self.recorder = Recorder(run, options)

    def _on_training_start(self) -> None:
        model = self.model
        attributes: Any = vars(model)  # `save()` and `load()` carry them, and so the mark.
        if model._n_updates:
            attributes.setdefault(MARK, unknown_run())
        self.recorder.training_begins(model.num_timesteps, [attributes])
        self.recorder.start(
            env=self.training_env,
            algorithm=type(model).__name__.lower(),
            seed=model.seed,
            config=_hyperparameters(model),
            from_step=model.num_timesteps + 1 if model.num_timesteps else None,
        )
        # `learn()` has just built its logger, so this cannot be done sooner.
        self._detach()
        self.logger.output_formats.append(_Writer(self.recorder))

    def update_locals(self, locals_: dict[str, Any]) -> None:
        """Nothing here reads them, and copying them at each step would cost more than the rest."""

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._detach()
        self.recorder.finish()

    def _detach(self) -> None:
        formats = self.logger.output_formats
        self.logger.output_formats = [each for each in formats if not isinstance(each, _Writer)]


class _Writer(KVWriter):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0
    ) -> None:
        with self._recorder.guard("read the logger's values"):
            numbers = numbers_in(filter_excluded_keys(key_values, key_excluded, "csv"))
            self._recorder.log(numbers, int(numbers.pop("time/total_timesteps", step)))

    def close(self) -> None:
        """The callback ends the run."""


def _hyperparameters(model: BaseAlgorithm) -> dict[str, Any]:
    """A model keeps its constructor's arguments under their own names."""
    names = inspect.signature(type(model).__init__).parameters.keys() - _NOT_SETTINGS
    given = {name: _as_given(getattr(model, name)) for name in names if hasattr(model, name)}
    return given | {"policy": type(model.policy).__name__, "n_envs": model.n_envs}


def _as_given(value: Any) -> Any:
    schedule = getattr(value, "value_schedule", value)  # A number is wrapped as a schedule.
    return getattr(schedule, "val", schedule)
