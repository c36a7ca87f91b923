"""Renaming a record, and attaching notes and tags to it."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.records.edges import Edge, about
from rltrack.records.order import latest
from rltrack.records.record import Record, kind_of, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.labels import name_of
from rltrack.tracker.pins import NOUNS, VERSION_KINDS
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.retractions import in_force, is_retracted
from rltrack.tracker.tags import taggings, tags_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import writes


@dataclass
class Annotated(Written):
    """`id` is the rename, note or tagging, which can be retracted; `name` is its subject's."""

    subject: str
    name: str


@dataclass
class Renamed(Annotated):
    old_name: str


@dataclass
class Tagged(Annotated):
    tags: list[str]


@writes
def rename(view: View, reference: Reference, name: str) -> Renamed:
    """Give a record another name. Its id, and all that rests on it, stay as they are."""
    from rltrack.records.models.annotations import Rename

    body, subject = Rename.checked({"name": name}), resolve(view, reference)
    kind, old_name = kind_of(subject), name_of(view.facts, subject)
    if (spoken_of := view.facts.get(subject).subject) != subject:
        raise Refusal(
            "wrong_item_type",
            f"{short(subject)} only speaks of another record, so it takes no name",
            f"Rename {short(spoken_of)} instead.",
        )
    # The versions of an environment or benchmark go by one name.
    family = {subject, *(_holders(view, old_name, kind) if kind in VERSION_KINDS else ())}
    rivals = [i for i in _holders(view, body.name, kind) if i not in family]
    if taken := [i for i in rivals if not is_retracted(view.facts, i)]:
        raise Refusal(
            "name_taken",
            f"another {NOUNS.get(kind, kind)}, {short(taken[0])}, is named {body.name!r}",
            "Choose another name, or rename that one first.",
            {"ids": taken},
        )
    written = {}
    for each in sorted(family):
        renames = view.facts.latest_renames(each)
        names = {known.body["name"] for known in renames} or {old_name}
        if names == {body.name}:
            written[each] = Written(renames[0].id if renames else each, False)
        else:
            written[each] = view.add(body, _after(each, latest(view.facts.about(each, "rename"))))
    return Renamed(written[subject].id, written[subject].created, subject, body.name, old_name)


def _holders(view: View, name: str, kind: str) -> list[str]:
    # A version's spec keeps its name, whatever the version is called.
    holders = view.facts.named(name) if kind in VERSION_KINDS else view.facts.now_named(name)
    return [holder for holder in holders if kind_of(holder) == kind]


@writes
def note(view: View, reference: Reference, text: str) -> Annotated:
    """Attach a note to any record."""
    from rltrack.records.models.annotations import Note

    body, subject = Note.checked({"text": text}), resolve(view, reference)
    written = view.add(body, _after(subject, latest(view.facts.about(subject, "note"))))
    return Annotated(written.id, True, subject, name_of(view.facts, subject))


@writes
def tag(view: View, reference: Reference, tag: str, *, remove: bool = False) -> Tagged:
    """Tag any record, or take a tag off. A tag that another clone adds meanwhile stays on."""
    from rltrack.records.models.annotations import Tag

    body = Tag.checked({"tag": tag, "removed": remove})
    if "," in body.tag or not body.tag.isprintable():
        raise BadInput(
            "invalid_tag",
            f"the tag {body.tag!r} holds a comma or a control character",
            "Give one tag at a time.",
        )
    subject = resolve(view, reference)
    events = [each for each in view.facts.about(subject, "tag") if each.body["tag"] == body.tag]
    standing = taggings(view.facts, events)
    if bool(standing) == remove:
        written = view.add(body, _after(subject, latest(events)))
    else:
        known = standing or in_force(view.facts, subject, "tag")
        written = Written(next((e.id for e in known if e in events), subject), False)
    name = name_of(view.facts, subject)
    return Tagged(written.id, written.created, subject, name, tags_of(view.facts, subject))


def _after(subject: str, earlier: list[Record]) -> list[Edge]:
    return [about(subject), *(Edge("follows", event.id) for event in earlier)]
