"""The spec of a live environment: its id, arguments, wrappers, spaces, packages and sources."""

from __future__ import annotations

import json
import sys
from types import ModuleType
from typing import Any, NamedTuple

from rltrack.records.record import spell_non_finite
from rltrack.records.refusals import BadInput
from rltrack.records.scrub import scrub_spec
from rltrack.tracker.packages import is_installed, package_pin
from rltrack.tracker.simulators.state import state_attributes
from rltrack.tracker.simulators.values import Describer, class_name, digest, is_a

_SB3 = "stable_baselines3.common"
_SB3_VECTOR = f"{_SB3}.vec_env.base_vec_env.VecEnv"
_VECTOR = "gymnasium.vector.vector_env.VectorEnv"
_WRAPPERS = ("gymnasium.core.Wrapper", "gymnasium.vector.vector_env.VectorWrapper")
# Libraries add these by themselves, or they only check or film, so they change no episode.
_ONLOOKERS = {"Monitor", "OrderEnforcing", "PassiveEnvChecker", "RecordVideo", "VecMonitor"} | {
    "HumanRendering",
    "RenderCollection",
    "VecCheckNan",
    "VecTransposeImage",
    "VecVideoRecorder",
}
_PROBE = "_rltrack_probe"
_NOT_SETTINGS = {"env", "venv", "spec", "metadata", "num_envs", "closed", "seed", "seeds"} | {
    "action_space",
    "cached_spec",
    "ezpickle_args",
    "ezpickle_kwargs",
    "np_random",
    "np_random_seed",
    "observation_space",
    "old_obs",
    "old_reward",
    "options",
    "render_mode",
    "reset_infos",
    "rltrack_probe",
    "saved_kwargs",
    "vectorization_mode",
}


class Captured(NamedTuple):
    """Plain values, so that another process can hand it over."""

    spec: dict[str, Any]
    named_files: list[str]  # By its settings or code. Those that git tracks are sources.
    seeds: list[int | None]  # What each sub-environment was last seeded with, if it was.
    package_pins: dict[str, str | None]  # As this process finds them, which another may not.


class _Part(NamedTuple):
    """One sub-environment."""

    description: dict[str, Any]
    seed: int | None
    sources: set[str]
    packages: set[str]
    named_files: set[str]


def is_simulator(value: Any) -> bool:
    return is_a(value, "gymnasium.core.Env", _VECTOR, _SB3_VECTOR)


def capture(env: Any, root: str) -> Captured:
    """It neither resets nor steps the environment, and draws no random number."""
    describer = Describer(root)
    *outer, core = _layers(env)
    if (parts := _sub_environments(core, root)) is None:
        outer, parts = [], [_part(env, root)]
    seeds = [part.seed for part in parts]
    if len(parts) < (count := getattr(core, "num_envs", 1) if _is_vector(core) else 1):
        seeds = [None if seeds[0] is None else seeds[0] + index for index in range(count)]
    pending = getattr(core, "_seeds", None) if is_a(core, _SB3_VECTOR) else None
    if pending and None not in pending:  # Stable-Baselines3 applies them at the next reset.
        seeds = [int(seed) for seed in pending]
    # How many copies run side by side is the learner's choice, and no part of the version.
    distinct = {json.dumps(part.description, sort_keys=True): part.description for part in parts}
    described = [distinct[key] for key in sorted(distinct)]
    fields = {"simulators": described, "vector_wrappers": _wrappers(outer, describer)}
    fields = scrub_spec(spell_non_finite(fields))
    tasks = sorted({each["id"] for each in described})
    packages = sorted(describer.origins.packages.union(*(part.packages for part in parts)))
    spec = {
        "name": "+".join(tasks)[:256],
        "version": digest(json.dumps(fields, sort_keys=True))[:6],
        "task_suite": tasks,
        "reward_specification": "as its simulator and wrappers compute it",
        "sources": sorted(describer.origins.sources.union(*(part.sources for part in parts))),
        "packages": packages,
        **fields,
    }
    named = describer.origins.named_files.union(*(part.named_files for part in parts))
    return Captured(spec, sorted(named), seeds, {name: package_pin(name) for name in packages})


def seeds_in_this_process(env: Any) -> list[int]:
    """What it was last seeded with. Workers are not asked, since they may have ended."""
    core = _layers(env)[-1]
    held = getattr(core, "envs", [core]) if _is_vector(core) else [core]
    seeds = (_last_seed(_layers(each)[-1]) for each in held)
    return [seed for seed in seeds if seed is not None]


def _last_seed(core: Any) -> int | None:
    seed = getattr(core, "_np_random_seed", None)
    return seed if isinstance(seed, int) and 0 <= seed < 2**64 else None  # Unseeded: 128 bits.


def _is_vector(env: Any) -> bool:
    return is_a(env, _VECTOR, _SB3_VECTOR)


def _layers(env: Any) -> list[Any]:
    """From the outermost wrapper in."""
    if is_a(env, *_WRAPPERS):
        return [env, *_layers(env.env)]
    if is_a(env, f"{_SB3}.vec_env.base_vec_env.VecEnvWrapper"):
        return [env, *_layers(env.venv)]
    return [env]


def _sub_environments(core: Any, root: str) -> list[_Part] | None:
    """None unless it holds other environments."""
    if is_a(core, "gymnasium.vector.async_vector_env.AsyncVectorEnv"):
        ask = core.call
    elif is_a(core, f"{_SB3}.vec_env.subproc_vec_env.SubprocVecEnv"):
        ask = core.env_method
    elif _is_vector(core) and isinstance(getattr(core, "envs", None), list | tuple):
        return [_part(each, root) for each in core.envs]
    else:
        return None
    core.set_attr(_PROBE, _probe)
    parts = list(ask(_PROBE, root))
    if failure := next((part for part in parts if isinstance(part, str)), None):
        raise BadInput(
            "invalid_env",
            f"a worker could not describe its environment: {failure}",
            "Give env= one environment that is built like the workers', or a spec file.",
        )
    return parts


def _probe(root: str) -> _Part | str:
    """Runs in a worker. Pickling its environment back would fail on a lambda, and end it."""
    try:  # An attribute is called without its holder, which the worker's loop has at hand.
        held = sys._getframe(1).f_locals.values()
        return _part(max(filter(is_simulator, held), key=lambda env: len(_layers(env))), root)
    except Exception as error:  # noqa: BLE001  Raising here would end the worker too.
        return repr(error)


def _part(env: Any, root: str) -> _Part:
    describer = Describer(root)
    *wrappers, core = _layers(env)
    registered = getattr(core, "spec", None)
    single = "single_" if is_a(env, _VECTOR) else ""
    description = {
        "id": getattr(registered, "id", None) or type(core).__name__,
        **_layer(core, getattr(registered, "kwargs", None) or {}, describer),
        "wrappers": _wrappers(wrappers, describer),
        "observation_space": describer.value(getattr(env, f"{single}observation_space", None)),
        "action_space": describer.value(getattr(env, f"{single}action_space", None)),
    }
    if callable(entry_point := getattr(registered, "entry_point", None)):
        describer.value(entry_point)
    elif isinstance(entry_point, str):
        module, _, name = entry_point.partition(":")
        describer.origins.add_import(module, name)
    for base in type(core).__mro__:  # The engine, such as MuJoCo, is a package of its own.
        for value in list(getattr(sys.modules.get(base.__module__), "__dict__", {}).values()):
            if isinstance(value, ModuleType) and _is_installed_class(base):
                describer.origins.add_package(value.__name__)
    origins = describer.origins
    return _Part(
        description,
        _last_seed(core),
        origins.sources,
        origins.packages,
        origins.named_files,
    )


def _is_installed_class(kind: type) -> bool:
    return is_installed(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _wrappers(layers: list[Any], describer: Describer) -> list[dict[str, Any]]:
    """From the innermost out."""
    return [
        _layer(layer, _constructor_arguments(layer), describer)
        for layer in reversed(layers)
        if not (type(layer).__name__ in _ONLOOKERS and _is_installed_class(type(layer)))
    ]


def _constructor_arguments(wrapper: Any) -> dict[str, Any]:
    return dict(vars(wrapper).get("_saved_kwargs") or {})


def _layer(layer: Any, arguments: dict[str, Any], describer: Describer) -> dict[str, Any]:
    def settings(values: dict[str, Any]) -> dict[str, Any]:
        kept = (name for name in values if name.lstrip("_") not in _NOT_SETTINGS)
        return {name: describer.value(values[name]) for name in sorted(kept)}

    kind: type = type(layer)
    state = state_attributes(kind)
    attributes = {name: value for name, value in vars(layer).items() if name not in state}
    if arguments and is_a(layer, *_WRAPPERS) and _is_installed_class(kind):
        # Its arguments say what these would, and a buffer may be filled through another name.
        attributes = {k: v for k, v in attributes.items() if isinstance(v, int | float | str)}
    if _is_vector(layer):
        attributes = {k: v for k, v in attributes.items() if not _is_batched(v, layer)}
    described = {
        "class": class_name(type(layer)),
        "arguments": settings(arguments),
        "attributes": settings(attributes),
        "uses": describer.code_of(type(layer)),
    }
    # Gymnasium's vector ClipReward and others leave their arguments with a single wrapper.
    if _is_vector(layer) and is_a(single := vars(layer).get("wrapper"), *_WRAPPERS):
        described["wrapper"] = _layer(single, _constructor_arguments(single), describer)
    if is_a(layer, f"{_SB3}.vec_env.vec_frame_stack.VecFrameStack"):  # It keeps no `n_stack`.
        described["observation_space"] = describer.value(layer.observation_space)
    return {key: value for key, value in described.items() if value}


def _is_batched(value: Any, vector: Any) -> bool:
    """Whether it has a row for each copy. In a user's class, other arrays are settings."""
    if not is_a(value, "numpy.ndarray", "builtins.list"):
        return is_a(value, "gymnasium.spaces.space.Space")
    lengths = [len(value)] if isinstance(value, list) else value.shape
    return _is_installed_class(type(vector)) or vector.num_envs in lengths
