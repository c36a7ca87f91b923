"""What records are called."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from rltrack.records.record import Record, kind_of, short
from rltrack.store.facts import Facts
from rltrack.tracker.pins import VERSION_KINDS


def names(facts: Facts, ids: Collection[str]) -> dict[str, str]:
    """An eval result is called by its benchmark, score and run; other nameless records by id."""
    found = facts.names(ids)
    results = facts.get_many([i for i in ids if i.startswith("eval-") and facts.has(i)])
    inputs = facts.names({end for result in results.values() for end in result.sources("measured")})
    for result in results.values():
        benchmark, maker = (
            inputs.get(end or "", short(end or ""))
            for end in (
                result.source("measured", "benchmark"),
                result.source("measured", "run") or result.source("measured", "checkpoint"),
            )
        )
        found.setdefault(result.id, f"{benchmark} {result.body['score']:.6g} ({maker})")
    return {record_id: found.get(record_id) or short(record_id) for record_id in ids}


def name_of(facts: Facts, record_id: str) -> str:
    return names(facts, [record_id])[record_id]


def labels(facts: Facts, ids: Iterable[str]) -> dict[str, str]:
    """As a path shows them: `grid@1`, a name, or a short id."""
    wanted = set(ids)
    found = {record_id: short(record_id) for record_id in wanted} | facts.names(wanted)
    for record_id in wanted:
        if kind_of(record_id) in VERSION_KINDS and (version := facts.find(record_id)):
            found[record_id] += f"@{version_of(version)}"
    return found


def label_of(facts: Facts, record_id: str) -> str:
    return labels(facts, [record_id])[record_id]


def version_of(version: Record) -> str:
    return str(version.body["spec"]["version"])
