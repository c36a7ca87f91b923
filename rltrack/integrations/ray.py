"""Ray Tune and RLlib: `RunConfig(callbacks=[RLTrackCallback("ppo")])`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.logger import LoggerCallback

from rltrack.formats.step_columns import RLLIB, axis_of
from rltrack.integrations.ancestry import MARK, unknown_run
from rltrack.integrations.recorder import Recorder, numbers_in
from rltrack.metrics.points import Number
from rltrack.tracker.run_handle import Run

_NOT_METRICS = frozenset({"config", "pid", "timestamp"})


class RLTrackCallback(LoggerCallback):
    """Records a run for each trial. `options` are those of `rltrack.start_run`.

    `env` may be a function of the trial's config. Without it, the config's `env` must be a
    Gymnasium id, which is made as RLlib makes it.
    """

    def __init__(self, name: str | None = None, *, checkpoints: bool = True, **options: Any):
        self._name, self._checkpoints, self._options = name, checkpoints, options
        self._trials: dict[str, _Trial] = {}
        self._saved_by: dict[str, str] = {}  # A checkpoint's path, and the run that made it.

    @property
    def runs(self) -> dict[str, Run | None]:
        """The latest of each trial, by its id."""
        return {key: trial.recorder.run for key, trial in self._trials.items()}

    def log_trial_start(self, trial: Trial) -> None:
        known = self._trials.get(trial.trial_id)
        if known and known.config is trial.config:  # It was paused, or is being retried.
            return
        name = f"{self._name or trial.trainable_name}-{trial.trial_id}"
        options = dict(self._options)
        if known:  # Population Based Training gives it a new config with another's checkpoint.
            known.recorder.finish("stopped", "its scheduler replaced its config and weights")
        number = known.number + 1 if known else 1
        restored = trial.checkpoint and trial.checkpoint.path
        base = restored if self._checkpoints and os.path.isdir(restored or "") else None
        if base or (known and restored):  # The user's base is only where the trials began.
            options.pop("base", None)
        env = options.pop("env", _gymnasium_env)
        recorder = Recorder(f"{name}-{number}" if known else name, options)
        if restored:
            recorder.training_begins(0, [{MARK: self._saved_by.get(restored) or unknown_run()}])
        config, seed = dict(trial.config), trial.config.get("seed")
        if type(seed) is int:
            del config["seed"]  # The seeds of a group must have equal configs.
        recorder.start(
            may_raise=not self._trials,  # Later, it would end the trials that are under way.
            env=(lambda: env(trial.config)) if callable(env) else env,
            algorithm=trial.trainable_name.lower(),
            seed=seed if type(seed) is int else None,
            config=config,
            base=base,
        )
        self._trials[trial.trial_id] = _Trial(recorder, trial.config, number)

    def log_trial_result(self, iteration: int, trial: Trial, result: dict[str, Any]) -> None:
        if trial.trial_id not in self._trials:
            self.log_trial_start(trial)
        self._trials[trial.trial_id].log(result)

    def log_trial_save(self, trial: Trial) -> None:
        known, saved = self._trials.get(trial.trial_id), trial.checkpoint
        if not (known and saved) or os.path.dirname(saved.path) != trial.path:
            return  # Until it saves one, a trial's checkpoint is the one that it took over.
        if run := known.recorder.run:
            self._saved_by[saved.path] = run.id
        if self._checkpoints:
            known.recorder.checkpoint(saved.path, known.step)

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        if known := self._trials.get(trial.trial_id):
            known.recorder.finish(*(("failed", "the trial raised an error") if failed else ()))

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        """Tune ends no trial that Ctrl-C interrupts, and a notebook's process lives on."""
        for known in self._trials.values():
            known.recorder.finish("stopped", "its experiment was interrupted")

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks, and a run belongs to the process that started it."""
        return vars(self) | {"_trials": {}}


def log_result(run: Run, result: Mapping[str, Any]) -> None:
    """Without Tune: `log_result(run, algorithm.train())`."""
    _Trial(Recorder(run, {})).log(result)


class _Trial:
    """One of a trial's runs, which `number` counts."""

    def __init__(self, recorder: Recorder, config: object = None, number: int = 1) -> None:
        self.recorder, self.config, self.number = recorder, config, number
        self.step: int | None = None
        self._iteration: Number = 0

    def log(self, result: Mapping[str, Any]) -> None:
        with self.recorder.guard("read a result"):
            numbers = numbers_in({k: v for k, v in result.items() if k not in _NOT_METRICS})
            # The same choice as an import of the trial's own files makes.
            counter = next((name for name in RLLIB.counters if numbers.get(name)), RLLIB.signature)
            iteration = numbers[RLLIB.signature]
            self.step = int(numbers.pop(counter))
            if iteration <= self._iteration:
                self.recorder.rewind(self.step)
            self._iteration = iteration
            self.recorder.log(numbers, self.step, axis_of(counter))


def _gymnasium_env(config: Mapping[str, Any]) -> Any:
    if not isinstance(name := config.get("env"), str):
        return None
    import gymnasium

    return (
        gymnasium.make(name, **config.get("env_config") or {})
        if name in gymnasium.registry
        else None
    )
