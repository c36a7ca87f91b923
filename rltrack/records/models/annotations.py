"""Names, notes and tags. Each follows the latest of its kind that its writer knew of."""

from __future__ import annotations

from typing import Annotated

from pydantic import StringConstraints

from rltrack.records.models.base import Body, Name, Text


class Rename(Body):
    kind = "rename"
    needs = (("about", None),)

    name: Name


class Note(Body):
    kind = "note"
    needs = (("about", None),)

    text: Text


class Tag(Body):
    """A removal takes off only the taggings that it follows."""

    kind = "tag"
    needs = (("about", None),)

    tag: Annotated[Name, StringConstraints(max_length=64)]
    removed: bool
