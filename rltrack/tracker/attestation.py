"""An in-toto statement that a checkpoint was promoted, made only while that promotion stands."""

from __future__ import annotations

from typing import Any

from rltrack.records.record import Record, kind_of, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.staleness import stands
from rltrack.tracker.ancestry import Ancestry, Link, cited_results
from rltrack.tracker.labels import label_of, labels, name_of
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import as_json
from rltrack.tracker.trust import Trust
from rltrack.tracker.view import View

PREDICATE_TYPE = "urn:rltrack:promotion:v1"


def statement(view: View, reference: Reference | None) -> tuple[dict[str, Any], int]:
    """With the number of records that it rests on."""
    if reference is None:
        raise BadInput(
            "missing_argument",
            "an in-toto statement is about one checkpoint",
            "Name a promoted generation or its checkpoint; `rltrack lineage` lists them.",
        )
    generation = _promoted_generation(view, reference)
    ancestry = Ancestry(view, [generation])
    link, facts = ancestry.links[generation], view.facts
    _require_standing(view, ancestry, link)
    promotion, upstream = link.promotion, ancestry.standing.provenance.reached
    assert promotion is not None
    approval = facts.get(str(promotion.source("cites", "approval")))
    versions = facts.get_many(sorted(i for i in upstream if kind_of(i) in VERSION_KINDS))
    called = labels(facts, versions)
    pinned = [
        {"id": i, "name": called[i], "files": versions[i].body["files"]} for i in sorted(versions)
    ]
    predicate = {
        "generation": {"id": generation, "name": ancestry.name(generation)},
        "state": link.state,
        "promotion": {"id": promotion.id, **_when(promotion), "reason": promotion.body["reason"]},
        "approval": {
            "id": approval.id,
            "name": name_of(facts, approval.id),
            "terms": _without_large_integers(approval.body["terms"]),
            "signed": Trust(facts).is_signed(approval.id),
        },
        "figures": as_json(link.figures),
        "evidence": {
            role: [_result(facts.get(i)) for i in sorted(ids)]
            for role, ids in cited_results(promotion).items()
        },
        "retracted": promotion.body["retracted"],
        "ancestry": [
            {
                "id": each.record.id,
                **_weights(view, each, ancestry.name(each.record.id)),
                "collection_runs": each.record.sources("collected"),
            }
            for each in ancestry.chain(generation)
        ],
        "environments": [each for each in pinned if kind_of(each["id"]) == "env"],
        "benchmarks": [each for each in pinned if kind_of(each["id"]) == "benchmark"],
        "checked_at": {"store": facts.tip, "commit": view.head},
    }
    made = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_weights(view, link, name_of(facts, link.checkpoint))],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate,
    }
    return made, len(upstream)


def _promoted_generation(view: View, reference: Reference) -> str:
    facts, found = view.facts, resolve(view, reference, "generation", "checkpoint", "promotion")
    if kind_of(found) == "checkpoint":
        generations = [each.id for each in facts.holding_edges_from(found, "weights")]
    else:
        generations = [facts.get(found).subject]
    promoted = [i for i in generations if facts.about(i, "promotion")]
    if not promoted:
        raise Refusal(
            "not_promoted",
            f"{name_of(facts, found)} has not been promoted, so there is nothing to attest",
            "Promote its generation, or export its provenance with --format prov.",
            {"id": found},
        )
    # Weights whose promotion was void may have been promoted again, as another generation.
    links = Ancestry(view, promoted, tolerant=True).links
    return next((i for i in promoted if links[i].is_promoted), promoted[0])


def _require_standing(view: View, ancestry: Ancestry, link: Link) -> None:
    name, hint = ancestry.name(link.record.id), f"See `rltrack lineage {short(link.record.id)}`."
    if fault := link.fault:
        message = f"the promotion of {name} is void, since {fault.message}"
        raise Refusal("promotion_void", message, hint, {"cause": fault.code, "path": fault.path})
    if not stands(link.state):
        cause = label_of(view.facts, link.path[0])
        message = (
            f"the promotion of {name} rests on {cause}, which is {link.state} in this checkout"
        )
        raise Refusal("stale_results", message, hint, {"state": link.state, "path": link.path})


def _weights(view: View, link: Link, name: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": view.facts.get(link.checkpoint).body["sha256"]}}


def _when(record: Record) -> dict[str, Any]:
    return {key: record.event[key] for key in ("author", "time", "commit")}


def _result(result: Record) -> dict[str, Any]:
    body = result.body
    return {
        "id": result.id,
        "benchmark": result.source("measured", "benchmark"),
        **{key: body[key] for key in ("score", "samples", "evidence")},
        "seed": _without_large_integers(body["seed"]),
    }


def _without_large_integers(value: Any) -> Any:
    """in-toto's libraries hold numbers as doubles, which would round a seed; so it is text."""
    if isinstance(value, dict):
        return {key: _without_large_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_large_integers(item) for item in value]
    return str(value) if type(value) is int and abs(value) > 2**53 else value
