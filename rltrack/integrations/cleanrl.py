"""CleanRL and other scripts that write through TensorBoard's `SummaryWriter`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self

from rltrack.formats.numerals import settings_in_table
from rltrack.integrations.recorder import Adapter, Recorder
from rltrack.records.notices import notify
from rltrack.tracker.run_handle import Run


class SummaryWriter(Adapter):
    """Takes the place of TensorBoard's writer. `options` are those of `rltrack.start_run`.

    The run starts at the first scalar, under the last part of `log_dir`. So `env` may be a
    function, such as `lambda: envs`, for an environment that the script makes after its writer.
    """

    def __init__(self, log_dir: str | os.PathLike[str] | Run | None = None, **options: Any) -> None:
        self.log_dir = os.fspath(log_dir) if isinstance(log_dir, str | os.PathLike) else ""
        if self.log_dir:  # As TensorBoard's writer does: `--save-model` counts on it.
            os.makedirs(self.log_dir, exist_ok=True)
        name = os.path.basename(self.log_dir.rstrip("/")) or None
        for unused in ("comment", "purge_step", "max_queue", "flush_secs", "filename_suffix"):
            options.pop(unused, None)
        self.recorder = Recorder(log_dir if isinstance(log_dir, Run) else name, options)
        self._settings: dict[str, Any] = {}
        self._left_out: set[str] = set()

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: int | None = None, *_: Any, **__: Any
    ) -> None:
        self._log({tag: scalar_value}, global_step)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        *_: Any,
        **__: Any,
    ) -> None:
        self._log({f"{main_tag}/{tag}": v for tag, v in tag_scalar_dict.items()}, global_step)

    def add_text(self, tag: str, text_string: str, *_: Any, **__: Any) -> None:
        """CleanRL's table of hyperparameters becomes the config."""
        if tag == "hyperparameters" and self.run is None:
            self._settings |= settings_in_table(text_string)
        else:
            self._leave_out("add_text")

    def add_hparams(
        self, hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any], *_: Any, **__: Any
    ) -> None:
        if self.run is None:
            self._settings |= hparam_dict
        else:
            self._leave_out("add_hparams, after the first scalar,")
        if metric_dict:
            self._log(metric_dict, None)

    def get_logdir(self) -> str:
        return self.log_dir

    def flush(self) -> None:
        """A scalar is safe once it has been added."""

    def close(self) -> None:
        error = sys.exception()  # In a `finally` block, the one that is ending the script.
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.recorder.finish()
        else:
            self.recorder.finish("failed", type(error).__name__)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Images, histograms and the like are not stored."""
        if not name.startswith("add_"):
            raise AttributeError(name)
        return lambda *_, **__: self._leave_out(name)

    def _log(self, metrics: Mapping[str, Any], step: int | None) -> None:
        if not self.recorder.is_started:
            config = dict(self._settings)
            seed = config.pop("seed") if type(config.get("seed")) is int else None
            self.recorder.start(config=config, seed=seed)
        self.recorder.log(metrics, step)

    def _leave_out(self, method: str) -> None:
        if method not in self._left_out:
            self._left_out.add(method)
            notify(f"only scalars are recorded, so what {method} is given is left out")
