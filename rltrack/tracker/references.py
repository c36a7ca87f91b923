"""From what a user typed to one record: an id, a prefix of one, a name, a file or a tag."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection

from rltrack.records.documents import FORMATS
from rltrack.records.record import content_id, encode_record, kind_of, short
from rltrack.records.refusals import BadInput, NotFound, Refusal
from rltrack.tracker.digests import weights_digest
from rltrack.tracker.files import unreadable
from rltrack.tracker.labels import labels, version_of
from rltrack.tracker.pins import NOUNS, VERSION_KINDS
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.tags import tagged
from rltrack.tracker.view import View

Reference = str | os.PathLike[str]
_LISTERS = {
    **{kind: f"{kind} list" for kind in ("env", "benchmark", "run", "checkpoint", "eval")},
    **{kind: f"{kind} list" for kind in ("generation", "approval", "study", "candidate")},
    "loop": "loop status",
}
_ID_PREFIX = re.compile(r"(?:([a-z_]+)-)?([0-9a-f]{4,64})")
_SHA256 = re.compile(r"sha256:([0-9a-fA-F]{64})")


def resolve(
    view: View, reference: Reference, *kinds: str, prefer: Callable[[str], bool] | None = None
) -> str:
    """Among several, those that `prefer` likes win; then the unretracted; then the current."""
    found = candidates(view, reference, kinds)
    tests = [prefer] if prefer else []
    tests.append(lambda record_id: not is_retracted(view.facts, record_id))
    for test in tests:
        if len(found) > 1:
            found = list(filter(test, found)) or found
    if len(found) > 1 and {kind_of(record_id) for record_id in found} in ({"env"}, {"benchmark"}):
        exact = [version for version in found if not view.checkout.drift(version)]
        found = exact or [v for v in found if view.checkout.state(v) == "current"] or found
    if len(found) > 1:
        raise ambiguous(view, reference, found)
    return found[0]


def candidates(view: View, reference: Reference, kinds: Collection[str] = ()) -> list[str]:
    """Every record of those kinds that the reference could mean; at least one."""
    text = os.fspath(reference).strip()
    named = _by_name(view, text)
    # A run's name wins over a folder that happens to share it.
    is_taken = any(kind_of(i) != "checkpoint" and (not kinds or kind_of(i) in kinds) for i in named)
    may_be_weights = not is_taken and (not kinds or "checkpoint" in kinds)
    others: list[str] = []
    searches: tuple[Callable[[], list[str]], ...] = (
        lambda: _by_id(view, text) if len(text) > 64 else [],
        lambda: _by_content(view, text) if may_be_weights else [],
        lambda: named,
        lambda: _by_id(view, text),
        lambda: declared_in(view, text),
        lambda: tagged(view.facts, text.removeprefix("tag:")),
    )
    for search in searches:
        found = search()
        if wanted := [record_id for record_id in found if not kinds or kind_of(record_id) in kinds]:
            return wanted
        others += found
    noun = " or ".join(NOUNS.get(kind, kind) for kind in kinds) or "record"
    lister = f"`rltrack {_LISTERS.get(next(iter(kinds), ''), 'history')}` lists what there is."
    if others:
        raise Refusal(
            "wrong_item_type",
            f"{text!r} names {short(others[0])}, which is no {noun}",
            lister,
            {"ids": others},
        )
    if kinds and set(kinds) <= set(VERSION_KINDS):
        is_path = text.lower().endswith(tuple(FORMATS))
        lister = "Check the spec's path." if is_path else f"Register its spec first. {lister}"
    raise NotFound("not_found", f"no {noun} matches {text!r}", lister, {"reference": text})


def ambiguous(view: View, reference: Reference, ids: list[str]) -> BadInput:
    called = labels(view.facts, ids)
    listed = ", ".join(f"{short(i)} ({called[i]}{_origin(view, i)})" for i in ids[:10])
    listed += ", ..." * (len(ids) > 10)
    return BadInput(
        "ambiguous_reference",
        f"{os.fspath(reference)!r} could mean {listed}",
        "Give the id of the one that you mean.",
        {"ids": ids},
    )


def _origin(view: View, record_id: str) -> str:
    """Namesakes from two clones differ in little else."""
    record = view.facts.find(record_id)
    if record is None or not record.time:
        return ""
    return f", by {record.event['author'].partition(' <')[0]} on {record.time[:10]}"


def checkpoint_id(sha256: str) -> str:
    return content_id("checkpoint", encode_record("checkpoint", {"sha256": sha256}, (), None))


def reported_digest(text: str) -> str | None:
    if not text.startswith("sha256:"):
        return None
    if match := _SHA256.fullmatch(text):
        return match[1].lower()
    raise BadInput(
        "invalid_checkpoint", f"{text!r:.90} is not a SHA-256", "Write sha256: and 64 hex digits."
    )


def declared_in(view: View, path: str) -> list[str]:
    """The versions whose spec was in that file."""
    if "." not in path:
        return []
    paths = repository_paths(view, path)
    found = {d.subject for d in view.facts.of_kind("declaration") if d.body["path"] in paths}
    return sorted(filter(view.facts.has, found))


def repository_paths(view: View, path: str) -> set[str]:
    """A path as pins spell it, whether it was given from here or from the root."""
    located = view.workspace.locate(path)
    from_here = view.checkout.files.relative(located)
    found = {from_here, os.path.relpath(located, view.repository.root)}
    return set(filter(None, found if os.path.exists(located) else {*found, os.path.normpath(path)}))


def _by_name(view: View, text: str) -> list[str]:
    found = view.facts.named(text)
    # A version keeps the name in its spec, since that is what its next version will have.
    if others := {i for i in found if kind_of(i) not in VERSION_KINDS}:
        renamed = others.difference(view.facts.now_named(text))
        found = [i for i in found if i not in renamed]
    name, at, version = text.rpartition("@")
    if at:
        versions = [i for i in view.facts.named(name) if kind_of(i) in VERSION_KINDS]
        found += [i for i in versions if version_of(view.facts.get(i)) == version]
    return found


def _by_id(view: View, text: str) -> list[str]:
    match = _ID_PREFIX.fullmatch(text.lower())
    found = view.facts.with_hash_prefix(match[2]) if match else []
    return [record_id for record_id in found if match and match[1] in (None, kind_of(record_id))]


def _by_content(view: View, text: str) -> list[str]:
    digest = reported_digest(text)
    if digest is None and text and os.path.exists(path := view.workspace.locate(text)):
        try:
            digest = weights_digest(view.repository, path)
        except OSError as error:
            raise unreadable(text, error) from None
    return [found] if digest and view.facts.has(found := checkpoint_id(digest)) else []
