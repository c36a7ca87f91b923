"""Specs and configs as users give them: a mapping, a file, or `-` for standard input."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from rltrack.records.documents import MAX_DOCUMENT_BYTES, parse_document, plain_object
from rltrack.records.refusals import BadInput
from rltrack.tracker.files import read_document_bytes

if TYPE_CHECKING:
    from rltrack.tracker.workspace import Workspace

Document: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]


def load_document(workspace: Workspace, document: Document, role: str) -> dict[str, Any]:
    if isinstance(document, Mapping):
        return plain_object(document, f"the {role}")
    if not isinstance(document, str | os.PathLike):
        raise BadInput(
            f"invalid_{role}",
            f"the {role} is a {type(document).__name__}",
            "Give a mapping, or the path of a JSON, YAML or TOML file.",
        )
    if document == "-":
        return parse_document(sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1), "-")
    return parse_document(read_document_bytes(workspace.locate(document)), os.fspath(document))
