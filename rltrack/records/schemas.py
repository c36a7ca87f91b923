"""JSON Schemas of the records and spec files, generated from the models."""

from __future__ import annotations

from typing import Any

from pydantic import create_model

from rltrack.records.models.base import KINDS, Body, Model
from rltrack.records.models.envelope import Envelope
from rltrack.records.models.specs import BenchmarkSpec, EnvironmentSpec


def json_schemas() -> dict[str, dict[str, Any]]:
    """By name: `records/KIND` as it is stored, and `specs/NOUN` as users write it."""
    schemas = {f"records/{kind}": _record_schema(body) for kind, body in sorted(KINDS.items())}
    specs: tuple[type[Model], ...] = (EnvironmentSpec, BenchmarkSpec)
    schemas |= {f"specs/{spec.noun}": spec.model_json_schema() for spec in specs}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | schema for name, schema in schemas.items()}


def _record_schema(body: type[Body]) -> dict[str, Any]:
    model = create_model(f"{body.kind} record", __base__=Envelope, body=(body, ...))
    schema = model.model_json_schema()
    schema["properties"]["kind"] = {"const": body.kind}
    schema["required"] += [] if body.is_definition else ["event"]
    return schema
