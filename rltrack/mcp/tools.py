"""The tools. None grants, amends, equates, retires, retracts, purges, signs or runs a command."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, StrictFloat

from rltrack.api import Tracker
from rltrack.mcp.tool import Tool
from rltrack.rules.staleness import State
from rltrack.tracker.annotations import Annotated as Noted
from rltrack.tracker.annotations import Tagged
from rltrack.tracker.approvals import ApprovalRow
from rltrack.tracker.browse import Shown
from rltrack.tracker.comparison import Comparison
from rltrack.tracker.contamination_report import ContaminationReport
from rltrack.tracker.evals import Evaluated
from rltrack.tracker.generations import GenerationRegistered
from rltrack.tracker.group_statistics import Paired
from rltrack.tracker.leaderboard import Leaderboard
from rltrack.tracker.lineage import GenerationRow, Lineage
from rltrack.tracker.listings import CheckpointRow, EvalRow, LabelledListing
from rltrack.tracker.plots import Plot
from rltrack.tracker.promotion import Promoted
from rltrack.tracker.results import Listing
from rltrack.tracker.run_views import RunDetails, RunListing
from rltrack.tracker.staleness import Invalidation, Status, Why
from rltrack.tracker.versions import VersionRow

TOOLS: dict[str, Tool] = {}
_BUCKETS = 40


def _text(description: str, shortest: int = 1) -> Any:
    return Field(
        description=description, min_length=shortest, max_length=4096, pattern=r"^[^\x00]*$"
    )


Reference = Annotated[str, _text("An id, an id prefix, a name or name@version.")]
Weights = Annotated[str, _text("A file or folder, a known checkpoint's name, or sha256:HEX.")]
Metric = Annotated[str, _text("A metric's name, as the `run` tool lists it.")]
Group = Annotated[str, _text("A group: one configuration over several seeds.")]


def _tool(*paged: str, **options: Any) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        TOOLS[function.__name__] = Tool(function, options.pop("paged", paged), **options)

    return register


@_tool("stale", "changed", "unverifiable", "conflicts", "quarantined")
def status(tracker: Tracker) -> Status:
    """What changed in this checkout, and which results that made stale. Call it after editing a
    reward, an environment or a benchmark, and before trusting a score. `changed` names the files;
    each row of `stale` has the `path` of ids from the cause to the result."""
    return tracker.status()


@_tool("invalidated")
def invalidate(
    tracker: Tracker,
    reference: Annotated[str, _text("An environment, benchmark, run, checkpoint or file path.")],
) -> Invalidation:
    """What a change would cost, before you make it: every result that depends on the reference,
    each with its path. A name covers all its versions. It invalidates nothing."""
    return tracker.invalidate(reference)


@_tool("upstream")
def why(tracker: Tracker, reference: Reference) -> Why:
    """Whether one result still stands, and all that it rests on. If its `state` is not `current`,
    `path` leads from the cause to it, and `files` says what changed there."""
    return tracker.why(reference)


@_tool("history", "notes")
def show(tracker: Tracker, reference: Reference) -> Shown:
    """Any record as it is stored, such as an environment's spec, with its state, notes and tags."""
    return tracker.show(reference)


@_tool("rows")
def environments(tracker: Tracker) -> Listing[VersionRow]:
    """Every version of every environment, with its state in this checkout."""
    return tracker.environments()


@_tool("rows")
def benchmarks(tracker: Tracker) -> Listing[VersionRow]:
    """Every version of every benchmark, with its state in this checkout."""
    return tracker.benchmarks()


@_tool()
def runs(
    tracker: Tracker,
    offset: int,
    limit: int,
    where: Annotated[str, _text("Such as: config.lr<1e-3 and status=finished", 0)] | None = None,
    sort: Annotated[str, _text("Such as: -metrics.return.max,name", 0)] | None = None,
) -> RunListing:
    """Find training runs, newest first unless sorted. Fields: name, status, state, stale, env,
    algorithm, group, seed, tag, config.KEY and metrics.NAME[.min|.max|.first|.count], which is
    otherwise the last value. Operators: < <= > >= = != and ~ (a glob)."""
    return tracker.runs(where=where or (), sort=sort, offset=offset, limit=limit, count=True)


@_tool("metrics", "checkpoints")
def run(tracker: Tracker, reference: Reference) -> RunDetails:
    """One run: its status, inputs, configuration and checkpoints, and a summary of each metric."""
    return tracker.run(reference)


@_tool("lines", longest=2 * _BUCKETS + 2)
def curve(tracker: Tracker, run: Reference, metric: Metric) -> Plot:
    """The shape of a run's learning curve in about 80 points, with its peaks and dips kept."""
    return tracker.plot(run, metric=metric, buckets=_BUCKETS)


@_tool("metrics", "differences", longest=6)
def compare(
    tracker: Tracker, a: Reference, b: Reference, metric: Metric | None = None
) -> Comparison:
    """How run B's metrics and configuration differ from run A's; a delta is B - A. It refuses runs
    on different environment versions, and says how those differ. One pair of runs is no evidence
    of an improvement: use `paired` for that."""
    return tracker.compare(a, b, metric=metric)


@_tool()
def paired(
    tracker: Tracker,
    candidate: Group,
    incumbent: Group,
    metric: Metric,
    step: Annotated[int, Field(ge=0, lt=2**63)] | None = None,
    window: Annotated[int, Field(lt=2**63, description="Average over this many last steps.")] = 1,
    tags: Annotated[dict[str, str] | None, Field(description="Picks one of its series.")] = None,
    ignore: Annotated[Sequence[str], Field(description="Parameters that may differ.")] = (),
    minimize: bool = False,
) -> Paired:
    """Whether one group of runs beats another, seed by seed: the mean gain, its lower confidence
    bound, and `improved`."""
    return tracker.paired(
        candidate,
        incumbent,
        metric,
        step=step,
        window=window,
        tags=tags,
        ignore=ignore,
        minimize=minimize,
    )


@_tool("rows")
def checkpoints(
    tracker: Tracker, run: Reference | None = None, state: State | None = None
) -> LabelledListing[CheckpointRow]:
    """The recorded weights, newest first, each with what made it and its state in this checkout."""
    return tracker.checkpoints(run=run, state=state, limit=None)


@_tool("rows")
def evals(
    tracker: Tracker,
    benchmark: Reference | None = None,
    checkpoint: Weights | None = None,
    run: Reference | None = None,
    state: State | None = None,
) -> LabelledListing[EvalRow]:
    """Every single score, newest first, with its state in this checkout. To find the best
    checkpoint, use `leaderboard`, which takes the mean of its attempts."""
    return tracker.evals(
        benchmark=benchmark, checkpoint=checkpoint, run=run, state=state, limit=None
    )


@_tool("rows", "unranked", "contaminated")
def leaderboard(
    tracker: Tracker,
    benchmark: Reference,
    env: Reference | Annotated[list[Reference], Field(max_length=100)] | None = None,
    exclude_contaminated: bool = False,
) -> Leaderboard:
    """Rank checkpoints by their mean score on a benchmark. Stale ones are in `unranked`. It refuses
    to mix environment versions (pick with `env`) or to rank checkpoints that saw the benchmark's
    tasks (`exclude_contaminated` lists those apart)."""
    return tracker.leaderboard(benchmark, env=env, exclude_contaminated=exclude_contaminated)


@_tool("findings", "unchecked")
def contamination(
    tracker: Tracker, benchmark: Reference, reference: Reference | None = None
) -> ContaminationReport:
    """Whether a run, checkpoint or generation, or else any training, has seen a benchmark's tasks.
    `not_checked` does not mean clean."""
    return tracker.check_contamination(benchmark, reference)


@_tool("rows", longest=8)
def generations(
    tracker: Tracker,
    parent: Reference | None = None,
    promoted: bool = False,
    state: State | None = None,
) -> LabelledListing[GenerationRow]:
    """The generations, newest first, each with its parent, promotion and standing. `promoted`
    keeps only those whose promotion is not void."""
    return tracker.generations(parent=parent, promoted=promoted, state=state, limit=None)


def _hops_or_heads(arguments: Mapping[str, Any]) -> list[str]:
    return ["ancestries[0].hops" if arguments["head"] else "ancestries"]


@_tool(paged=_hops_or_heads, longest=8)
def lineage(
    tracker: Tracker,
    head: Reference | None = None,
    gap_window: Annotated[int, Field(description="How many gaps make a trend.")] = 3,
) -> Lineage:
    """The generations from the root to `head`, each with its promotion, standing and the gap
    between proxy and held-out score. A `widening` gap is a sign of reward hacking. Without `head`,
    it gives the ancestry of every childless generation."""
    return tracker.lineage(head, gap_window=gap_window)


@_tool("rows")
def approvals(tracker: Tracker) -> Listing[ApprovalRow]:
    """The approvals that people have granted: each one's rule, and what is left of its budget."""
    return tracker.approvals()


@_tool(may_use_remote=True, is_dry_run=True)
def check_promotion(tracker: Tracker, generation: Reference, approval: Reference) -> Promoted:
    """A dry run of promotion: the verdict that promoting would get now, with nothing written or
    spent. A refusal says which guard stops it."""
    with tracker.dry_run():
        return tracker.promote(generation, approval=approval)


@_tool(writes=True, may_use_remote=True)
def promote(
    tracker: Tracker, generation: Reference, approval: Reference, reason: str | None = None
) -> Promoted:
    """Promote a generation if all its scores meet the approval's rule. This spends one promotion
    of the approval's budget, which nothing refunds: call `check_promotion` first."""
    return tracker.promote(generation, approval=approval, reason=reason)


@_tool(writes=True)
def register_generation(
    tracker: Tracker,
    name: str,
    checkpoint: Weights,
    parent: Reference | None = None,
    collection_runs: Annotated[list[Reference], Field(max_length=10_000)] | None = None,
) -> GenerationRegistered:
    """Record a root, or a candidate that learnt from runs in which its parent's weights acted."""
    return tracker.register_generation(
        name, checkpoint=checkpoint, parent=parent, collection_runs=collection_runs or ()
    )


@_tool(writes=True)
def record_eval(
    tracker: Tracker,
    benchmark: Reference,
    checkpoint: Weights,
    score: StrictFloat,
    run: Annotated[str, _text("The run that made the checkpoint, if that is new.")] | None = None,
    seed: int | None = None,
    samples: int | None = None,
) -> Evaluated:
    """Record a score that you measured. It is labelled as reported, and counts for good: every
    attempt enters the checkpoint's mean, so do not repeat a call that succeeded."""
    return tracker.record_eval(
        benchmark=benchmark, checkpoint=checkpoint, score=score, run=run, seed=seed, samples=samples
    )


@_tool(writes=True)
def note(tracker: Tracker, reference: Reference, text: str) -> Noted:
    """Attach a note to any record. It is permanent, and is shared with the store."""
    return tracker.note(reference, text)


@_tool(writes=True)
def tag(tracker: Tracker, reference: Reference, tag: str, remove: bool = False) -> Tagged:
    """Tag any record, or take a tag off."""
    return tracker.tag(reference, tag, remove=remove)
