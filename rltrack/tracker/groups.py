"""A group as statistics need it: one configuration, on one environment, once for each seed."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from rltrack.records.record import Record, kind_of
from rltrack.records.refusals import NotFound, Refusal
from rltrack.rules.parameters import seed_of, varying_parameters
from rltrack.tracker.comparable import amended, require_one_environment, some
from rltrack.tracker.labels import names
from rltrack.tracker.replacements import Replacements
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.standing import marks
from rltrack.tracker.view import View


class Member(NamedTuple):
    run: Record
    name: str
    seed: int | None


class Group(NamedTuple):
    name: str
    members: list[Member]  # By seed, so that a resample does not depend on who finished first.
    retracted: list[str]


def load_groups(view: View, wanted: list[str], ignore: Collection[str]) -> list[Group]:
    """`ignore` has patterns for the parameters that may differ, such as an output folder."""
    retracted, groups = all_retracted(view.facts), []
    replaced = Replacements(view, marks(view)).successors if view.facts.count("replacement") else {}
    for name in map(str.strip, wanted):
        runs = _runs_of(view, name)
        standing = [run for run in runs if run.id not in retracted]
        standing = [run for run in standing if run.id not in replaced] or standing
        if not standing:
            known = sorted({row["group"] for row in view.facts.summaries("run")} - {None})
            raise NotFound(
                "not_found",
                f"every run of {name!r} is retracted" if runs else f"no group is named {name!r}",
                "A run joins its group as it starts: give --group NAME, or group= in Python."
                + (f" There are: {some(known)}." if known else ""),
                {"reference": name},
            )
        called = names(view.facts, [run.id for run in standing])
        members = [
            Member(r, called[r.id], seed_of(r.body["seed"], r.body["config"])) for r in standing
        ]
        members.sort(key=lambda member: (member.seed is None, member.seed or 0, member.run.id))
        group = Group(name, members, [run.id for run in runs if run.id in retracted])
        hint = f"Retract the runs that do not belong in {name}, or use a new group."
        require_one_environment(view, standing, hint)
        _require_one_configuration(group, ignore)
        _require_distinct_seeds(group)
        groups.append(group)
    return groups


def _runs_of(view: View, group: str) -> list[Record]:
    """Oldest first. A script may name its run's group after the start, or name another."""
    facts = view.facts
    joined = {each.subject for each in facts.saying("addendum", "group", group)}
    ids = {run.id for run in facts.saying("run", "group", group)}
    ids |= {run for run in joined if kind_of(run) == "run" and facts.has(run)}
    runs = sorted((amended(view, run) for run in ids), key=lambda run: (run.time, run.id))
    return [run for run in runs if run.body["group"] == group]


def _require_one_configuration(group: Group, ignore: Collection[str]) -> None:
    settings = [{key: m.run.body[key] for key in ("algorithm", "config")} for m in group.members]
    varying = varying_parameters(settings, [member.seed for member in group.members])
    patterns = [f"config.{pattern.removeprefix('config.')}" for pattern in ignore]
    paths = [path for path in varying if not any(fnmatchcase(path, each) for each in patterns)]
    if paths:
        values, first = varying[paths[0]], group.members[0]
        other, value = next(p for p in zip(group.members, values, strict=True) if p[1] != values[0])
        raise Refusal(
            "group_mixes_configurations",
            f"the runs of {group.name} differ in {some(paths)}:"
            f" {first.name} has {values[0]!r:.40} and {other.name} has {value!r:.40}",
            "Give each configuration its own group. If a parameter cannot change results, as with"
            " an output folder, pass --ignore KEY.",
            {"group": group.name, "paths": paths, "runs": [first.run.id, other.run.id]},
        )


def _require_distinct_seeds(group: Group) -> None:
    first_with: dict[int, Member] = {}
    for member in group.members:
        if (
            member.seed is not None
            and (first := first_with.setdefault(member.seed, member)) != member
        ):
            raise Refusal(
                "duplicate_seed",
                f"{first.name} and {member.name} of {group.name} both have the seed {member.seed}",
                "A repeat is no new evidence: retract one of them.",
                {"group": group.name, "seed": member.seed, "runs": [first.run.id, member.run.id]},
            )
