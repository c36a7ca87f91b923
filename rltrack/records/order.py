"""Order among events, from their `follows` edges alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

from rltrack.records.record import Record


def latest(events: Sequence[Record], void: Collection[str] = ()) -> list[Record]:
    """Those that no other follows, in order of id. A void event only passes the order along."""
    earlier = {event.id: event.sources("follows") for event in events}
    waiting = [source for i in earlier if i not in void for source in earlier[i]]
    followed: set[str] = set()
    while waiting:
        if (event_id := waiting.pop()) not in followed:
            followed.add(event_id)
            waiting += earlier.get(event_id, ())
    standing = (event for event in events if event.id not in followed and event.id not in void)
    return sorted(standing, key=lambda event: event.id)


def in_order(events: Sequence[Record]) -> list[Record]:
    """For display: by the clock, except that no event comes before one that it follows."""
    by_id = {event.id: event for event in events}
    earlier = {
        event.id: [i for i in (*event.sources("follows"), event.subject) if i in by_id]
        for event in events
    }
    places: dict[str, tuple[str, int]] = {}
    graph = {i: set(sources) - {i} for i, sources in earlier.items()}
    for event_id in TopologicalSorter(graph).static_order():
        after = [(places[i][0], places[i][1] + 1) for i in graph[event_id]]
        places[event_id] = max([(by_id[event_id].time, 0), *after])
    return sorted(events, key=lambda event: (places[event.id], event.id))
