"""`contamination check`: the verdict on one record, or on all the training in the store."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.records.record import kind_of
from rltrack.tracker.contamination import Finding, Unchecked, Verdict, exposure_verdicts
from rltrack.tracker.labels import labels
from rltrack.tracker.near_tasks import Near, near_duplicates
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

_WORST_FIRST: tuple[Verdict, ...] = ("contaminated", "not_checked", "clean")


@dataclass
class ContaminationReport:
    benchmark: str
    subject: str | None
    verdict: Verdict
    findings: list[Finding]
    unchecked: list[Unchecked]
    environments: list[str]
    external: list[str]
    near: Near | None  # Advice, which never changes the verdict.
    labels: dict[str, str]


@reads
def check_contamination(
    view: View, benchmark: Reference, reference: Reference | None = None, *, near: bool = False
) -> ContaminationReport:
    """Whether a run, checkpoint, generation, result or environment has seen a benchmark's tasks.

    Without a reference, it checks every run, and every environment that has none yet.
    """
    version = resolve(view, benchmark, "benchmark")
    subject = None if reference is None else _subject(view, reference)
    subjects = [subject] if subject else _all_training(view)
    found = list(exposure_verdicts(view, version, subjects).values())
    verdicts = {each.verdict for each in found} or {"not_checked"}
    findings = [finding for each in found for finding in each.findings]
    unchecked = [gap for each in found for gap in each.unchecked]
    if subject:
        environments, external = found[0].environments, found[0].external
    else:
        environments, external = sorted(_environments(view, subjects)), []
    paths = [*(each.path for each in findings), *(each.path for each in unchecked)]
    named = {version, *environments, *external, *subjects[:1], *(i for p in paths for i in p)}
    return ContaminationReport(
        version,
        subject,
        min(verdicts, key=_WORST_FIRST.index),
        findings,
        unchecked,
        environments,
        external,
        near_duplicates(view, version, environments) if near else None,
        labels(view.facts, named),
    )


def _subject(view: View, reference: Reference) -> str:
    found = resolve(view, reference, "run", "checkpoint", "generation", "env", "eval")
    is_result = kind_of(found) == "eval"
    return str(view.facts.get(found).source("measured", "checkpoint")) if is_result else found


def _all_training(view: View) -> list[str]:
    retracted = all_retracted(view.facts)
    runs = [run for run in view.facts.of_kind("run") if run.id not in retracted]
    passed_over = retracted | _environments(view, [run.id for run in runs])
    # Gates judge changes to a repository, which no benchmark's tasks can be compared with.
    for_training = (env for env in view.facts.of_kind("env") if "gates" not in env.body["spec"])
    unused = [env.id for env in for_training if env.id not in passed_over]
    return [*(run.id for run in runs), *unused]


def _environments(view: View, subjects: list[str]) -> set[str]:
    found = view.facts.reachable(subjects, ["trained_on"], "upstream")
    return {each for each in found if kind_of(each) == "env"}
