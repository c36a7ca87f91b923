"""Specs and configs as users give them: a mapping, a file, or `-` for standard input."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from rltrack.records.config_objects import config_fields
from rltrack.records.documents import (
    MAX_DOCUMENT_BYTES,
    parse_document,
    plain_object,
)
from rltrack.records.refusals import BadInput
from rltrack.tracker.files import read_document_bytes

if TYPE_CHECKING:
    from rltrack.tracker.workspace import Workspace

Document: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]


def load_document(workspace: Workspace, document: Any, role: str) -> dict[str, Any]:
    return read_document(document, role, workspace.locate)


def read_document(
    document: Any, role: str, locate: Callable[[str], str] = os.path.abspath
) -> dict[str, Any]:
    if config_fields(document) is not None:
        return plain_object(document, f"the {role}")
    if not isinstance(document, str | os.PathLike):
        raise BadInput(
            f"invalid_{role}",
            f"the {role} is a {type(document).__name__}",
            "Give a mapping, a dataclass, a namespace, a pydantic or OmegaConf object, or the"
            " path of a JSON, YAML or TOML file.",
        )
    if (path := os.fspath(document)) == "-":
        return parse_document(sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1), "-")
    return parse_document(read_document_bytes(locate(path)), path)
