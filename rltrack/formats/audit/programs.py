"""What Python code says of its running: entry points, configuration, logging and launchers."""

from __future__ import annotations

import ast
import re

from rltrack.formats.audit.findings import Category, Confidence, FileReport
from rltrack.formats.audit.names import role_of_file, words
from rltrack.formats.audit.syntax import Placed, last_name, literal

_LIBRARIES: dict[Category, str] = {
    "config": "argparse absl.flags click configargparse draccus fire gin hydra jsonargparse"
    " ml_collections omegaconf ruamel.yaml sacred simple_parsing typer tyro yaml",
    "logging": "aim clearml comet_ml dvclive mlflow neptune rltrack swanlab tensorboard"
    " tensorboardX torch.utils.tensorboard trackio wandb",
    "launcher": "accelerate deepspeed mpi4py optuna ray submitit torch.distributed xmanager",
}
_CATEGORY = {name: category for category, names in _LIBRARIES.items() for name in names.split()}
_SAME_AS = {
    "tensorboardX": "tensorboard",
    "torch.utils.tensorboard": "tensorboard",
    "ruamel.yaml": "yaml",
}
_ROOTS = "|".join(name.rpartition(".")[2] for name in _CATEGORY)
NAMES_A_LIBRARY = re.compile(rf"\b({_ROOTS})\b")
_LEARNING = {"learn", "backward", "apply_gradients", "apply_updates", "fit", "train"}
_ACTING = {"predict", "act", "get_action", "select_action", "compute_single_action"}
_TRAINING_OPTIONS = ("timesteps", "learning rate", "lr", "epochs", "total steps")
PROGRAM_WORDS = ("__main__", "parse_args", "parse_known_args")
BEHAVIOUR_WORDS = (*(f"{name}(" for name in (*_LEARNING, *_ACTING, "step")), "eval", "add_argument")


class Program:
    def __init__(self, report: FileReport) -> None:
        self._report = report
        self._start = 1 if report.file.endswith("__main__.py") else None
        self._first_action: int | None = None  # A script needs no guard to be run.
        self._does: set[str] = set()

    def read(self, placed: Placed, calls: list[ast.Call]) -> None:
        statement, scopes = placed
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                self._imported(alias.name, statement.lineno)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            for alias in statement.names:
                self._imported(f"{statement.module}.{alias.name}", statement.lineno)
        elif not scopes and _starts_a_script(statement, calls):
            self._start = self._start or statement.lineno
        elif (
            not scopes
            and isinstance(statement, ast.Expr | ast.For | ast.While | ast.With)
            and calls
        ):
            self._first_action = self._first_action or statement.lineno
        for call in calls:
            self._call(call)

    def _imported(self, module: str, line: int) -> None:
        while module and module not in _CATEGORY:
            module = module.rpartition(".")[0]
        if module:
            name = _SAME_AS.get(module, module)
            self._report.add(_CATEGORY[module], name, name, line, "high")

    def _call(self, call: ast.Call) -> None:
        called = last_name(call)
        receiver = words(last_name(call.func.value)) if isinstance(call.func, ast.Attribute) else ""
        # `network.train()` only sets a mode, and anything can be fitted.
        if called in _LEARNING and (called not in ("train", "fit") or _is_trainer(receiver)):
            self._does.add("learns")
        elif called in _ACTING:
            self._does.add("acts")
        elif called == "step" and "optim" not in receiver and call.args:
            self._does.add("steps")
        elif words(called).startswith("eval") and call.args and called != "eval":
            self._does.add("evaluates")
        elif called == "add_argument":
            options = (words(text) for text in map(literal, call.args) if isinstance(text, str))
            if any(option.endswith(_TRAINING_OPTIONS) for option in options):
                self._does.add("is tuned")
        for keyword in call.keywords:  # As a trainer is told where to log.
            if "tensorboard" in (keyword.arg or "") and not isinstance(keyword.value, ast.Constant):
                self._report.add("logging", "tensorboard", "tensorboard", keyword.lineno, "high")

    def conclude(self) -> None:
        named, does = role_of_file(self._report.file), self._does
        evaluates = {"acts", "steps"} <= does or "evaluates" in does
        shown = "train" if "learns" in does else "evaluate" if evaluates else None
        confidence: Confidence
        if named and (named == shown or (shown is None and "steps" in does)):
            role, confidence = named, "high"
        elif named == "train" and does:
            role, confidence = named, "medium"
        elif shown:
            role, confidence = shown, "medium"
        elif named:
            role, confidence = named, "low"
        else:
            return
        if self._start:
            self._report.add("entry_point", role, self._report.file, self._start, confidence)
        elif named and self._first_action:
            confidence = "medium" if confidence == "high" else "low"
            self._report.add("entry_point", role, self._report.file, self._first_action, confidence)


def _is_trainer(receiver: str) -> bool:
    signs = ("trainer", "agent", "algo", "algorithm", "runner", "tuner", "learner")
    return receiver == "" or receiver.rpartition(" ")[2] in signs


def _starts_a_script(statement: ast.stmt, calls: list[ast.Call]) -> bool:
    if isinstance(statement, ast.If):
        return any(literal(node) == "__main__" for node in ast.walk(statement.test))
    return any(last_name(call) in ("parse_args", "parse_known_args") for call in calls)
