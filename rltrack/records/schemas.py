"""JSON Schemas of the records and spec files, generated from the models."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import create_model

from rltrack.records.models.base import KINDS, Body, Model
from rltrack.records.models.contracts import Terms
from rltrack.records.models.envelope import Envelope
from rltrack.records.models.gates import GateResults, GateSpec
from rltrack.records.models.loops import Loop
from rltrack.records.models.runs import Receipt
from rltrack.records.models.specs import BenchmarkSpec, EnvironmentSpec
from rltrack.records.models.sweeps import Sweep

Schema = dict[str, Any]


def schema_makers() -> dict[str, Callable[[], Schema]]:
    """By name: `records/KIND` as it is stored, and `specs/NOUN` as users write it."""
    records = {f"records/{kind}": partial(_record, body) for kind, body in sorted(KINDS.items())}
    specs: dict[str, Callable[[], Schema]] = {
        "environment": partial(_version, EnvironmentSpec),
        "benchmark": partial(_version, BenchmarkSpec),
        "gate_environment": _gate_environment,
        "gate_results": _gate_results,
        "sweep": _sweep,
        "loop": _loop,
        "study": Terms.model_json_schema,
        "receipt": Receipt.model_json_schema,
        "normalization": _normalization,
    }
    return records | {f"specs/{noun}": make for noun, make in specs.items()}


def _record(body: type[Body]) -> Schema:
    model = create_model(f"{body.kind} record", __base__=Envelope, body=(body, ...))
    schema = model.model_json_schema()
    schema["properties"]["kind"] = {"const": body.kind}
    schema["required"] += [] if body.is_definition else ["event"]
    return schema


def _version(spec: type[Model]) -> Schema:
    """A model's schema tells of values after its validators, which take a few more forms."""
    schema = spec.model_json_schema()
    fields = schema["properties"]
    for key in fields.keys() & {"name", "version", "objective_version"}:
        fields[key] = {"anyOf": [fields[key], {"type": "number"}]}
    for key in fields.keys() & {"task_suite", "sources", "packages", "contaminated_environments"}:
        fields[key] = {"anyOf": [fields[key], fields[key]["items"]]}
    return schema


def _gate_environment() -> Schema:
    schema, gates = _version(EnvironmentSpec), GateSpec.model_json_schema()
    for part in ("properties", "$defs"):
        schema[part] |= gates[part]
    return schema | {"title": "GateEnvironmentSpec", "required": ["name", "version", "gates"]}


def _gate_results() -> Schema:
    listed = GateResults.model_json_schema()
    definitions = listed.pop("$defs")
    definitions["GateResult"]["required"] = ["name", "exit_code"]
    exit_codes = {"type": "object", "additionalProperties": {"type": "integer"}}
    return {"anyOf": [listed | {"additionalProperties": True}, exit_codes], "$defs": definitions}


def _sweep() -> Schema:
    """The record's own fields, less those that planning works out."""
    schema = Sweep.model_json_schema()
    fields = schema["properties"]
    for key in ("samples", "dialect", "has_home_paths"):
        del fields[key]
    fields["env"] = {"type": ["string", "object"]}
    fields["seeds"]["anyOf"].append({"type": "integer", "minimum": 1})
    fields["command"]["anyOf"][0]["items"] = {"type": ["string", "number"]}
    return schema | {"required": ["search_space", "selection_rule"]}


def _loop() -> Schema:
    """The record's own fields, and the inputs that become its edges."""
    schema = Loop.model_json_schema()
    schema["properties"] |= {
        "env": {"type": ["string", "object"]},
        "approval": {"type": "string"},
        "confirmation": {"type": ["string", "object", "null"]},
    }
    return schema | {"required": [*schema["required"], "env", "approval"]}


def _normalization() -> Schema:
    listed = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    named = {"type": "object", "additionalProperties": {"type": "number"}, "minProperties": 2}
    return {
        "description": "For each task, the scores that count as 0 and 1: [low, high], or by name.",
        "type": "object",
        "additionalProperties": {"anyOf": [listed, named | {"maxProperties": 2}]},
    }
