"""What is timed.

A scene is a case, or a list of steps that need those before them. A step is a case, or a function
that prepares the project, untimed. Scenes run in order on one project, and none needs another.
"""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from gated import LINK
from project import GRID, sha

import rltrack
from rltrack.cli.schemas import leaves
from rltrack.tracker.workspace import Workspace

# They run a caller's own code or only set a mode, so they have no cost of their own.
PLUMBING = {*vars(Workspace), "signing", "Run.next_step"} - {"batch"}
PLUMBING |= {"Run.end", "Run.log_points"}  # What `finish` and `log_columns` are, for `run exec`.
METHODS = {name for name in dir(rltrack.Tracker) if not name.startswith("_")}
_commands = cache(lambda: dict(leaves()))


@dataclass
class Command:
    """Timed as a whole process, and again for the API call that it makes."""

    line: str
    call: str | None = None  # Only if the command's own function does not name it.

    def words(self, project):
        return shlex.split(self.line.format(project), comments=True)

    @property
    def path(self):
        words = shlex.split(self.line.removeprefix("-C {0.beside}/clone "))
        return next(path for path in _commands() if tuple(words[: len(path)]) == path)

    @property
    def calls(self):
        named = inspect.unwrap(_commands()[self.path].callback).__code__.co_names
        return [self.call] if self.call else sorted(METHODS.intersection(named) - PLUMBING)


@dataclass
class Call:
    """For what no command calls. The function is given the project."""

    name: str
    function: Callable
    remark: str = ""


@dataclass
class Tool:
    """Timed on the first call after a write and then, unless it writes, again."""

    name: str
    arguments: dict = field(default_factory=dict)
    remark: str = ""


@dataclass
class View:
    """From an empty cache until it is drawn. In the link, `<NAME>` stands for that record's id."""

    link: str
    remark: str = ""

    @property
    def name(self):
        return self.link.partition("?")[0]


def commands(text):
    return [Command(line.strip()) for line in text.strip().splitlines()]


def edit(*paths):
    def step(project):
        for path in paths:
            project.write(path, (project.root / path).read_text() + "EDITED = True\n")

    return step


def restore(project):
    project.git("restore", ".")


def _clone(project):
    project.git("clone", "-q", "../remote.git", "../clone")


def _log_rows(project):
    for step in range(10_000):
        project.handle.log({"return": step / 7, "loss": 1 / (step + 1)}, step=step)


def _write_in_batch(project):
    with project.tracker.batch():
        for number in range(100):
            project.tracker.create_run(f"batched-{number}", env="grid")


def _live_run(project):
    project.handle = project.tracker.start_run("live", env="grid")
    project.handle.log({"return": 1}, step=0)


def _forge_grant(project):
    """As one arrives from a clone that has not heard of approvers."""
    from rltrack.records.edges import Edge
    from rltrack.records.models.base import KINDS

    shown = project.tracker.show("spare-0")
    edges = [Edge(each.type, each.source) for each in shown.edges]
    project.forge(KINDS["approval"].checked(shown.body | {"name": "unsigned"}), edges)


_READS = commands("""
    status
    invalidate grid
    invalidate grid --json
    invalidate side-0.py
    why next
    why model-2
    show run-7
    history
    history run-7
    env list
    env show texts
    env diff side-0 side-1
    benchmark list
    benchmark show exam
    benchmark diff exam holdout
    run list
    run list --json
    run list --limit 50
    run list --where config.lr<1e-3 --sort -metrics.return --limit 10
    run show run-7
    run show wide-a
    run metrics long-a
    run metrics wide-a
    run metrics long-a --format csv
    run export long-a --output ../long.csv
    run export --output ../all.parquet
    run verify executed
    run restore executed ../restored
    run recover
    eval list
    eval list --benchmark arena --state current
    checkpoint list
    generation list
    leaderboard arena
    leaderboard holdout
    compare long-a long-b
    compare wide-a wide-b
    plot long-a long-b
    stats paired --candidate candidate --incumbent incumbent --metric return
    stats aggregate --group candidate --metric return
    stats aggregate --group long --metric return
    lineage
    lineage --json
    generation show next
    contamination check holdout
    contamination check holdout next
    contamination check exam reader --near
    approval list
    approval show q1
    approver list
    sweep status rates
    loop status
    loop status bandit
    transfer list
    transfer gap candidate-0
    episode env list
    episode list
    episode show {0.episode}
    outcome list
    simreal gap
    study list
    study status night
    study next night
    study report night --out ../night
    candidate list night
    audit --out ../audit
    export --output ../all.json
    export next --format mermaid
    export g1 --format in-toto
    schema replies/status
    report --out ../report.html
    verify
    doctor
    ui --port 0 --json
    mcp
""")
_CALLS = [
    Call("open", lambda p: rltrack.open(p.root)),
    Call("series", lambda p: p.tracker.series("long-a", "return")),
    Call("series", lambda p: p.tracker.series("wide-a", "layer3/norm"), "one of many"),
    Call("traces", lambda p: p.tracker.traces(["long-a", "long-b"])),
    Call("drawable_runs", lambda p: p.tracker.drawable_runs()),
    Call("graph", lambda p: p.tracker.graph()),
    Call("records", lambda p: p.tracker.records("sweep")),
    Call("revision", lambda p: p.tracker.revision()),
    Call("run_code", lambda p: p.tracker.run_code("executed")),
    Call("materialise", lambda p: p.tracker.materialise(p.git("rev-parse", "HEAD"), "../files")),
    Call("batch", _write_in_batch, "of 100 runs"),
    [
        Call("start_run", lambda p: setattr(p, "handle", p.tracker.start_run(env="grid"))),
        Call("Run.log", _log_rows, "10,000 times"),
        Call("Run.log_columns", lambda p: p.handle.log_columns({"x": [1.5] * 99}, steps=range(99))),
        Call("Run.checkpoint", lambda p: p.handle.checkpoint(sha(7))),
        Call("Run.finish", lambda p: p.handle.finish()),
    ],
]
_SIGNED = "--sign-with ../lead"
_GO = "--execute --confirm RUN_CANDIDATE"
_REASONED = "--kind reward_parameters --hypothesis Helps --risk None --decision-rule Ladder"
_WRITES = [
    *commands(f"""
        note run-7 Promising
        tag run-7 best
        rename run-8 renamed
        checkpoint derive {sha(2)} --from model-0 model-2
        eval record --benchmark arena --checkpoint model-2 --score 0.5
        eval exec --benchmark arena --checkpoint g1.pt -- python3 logs.py
        eval import ../results.json --checkpoint model-2
        run import ../progress.csv --env grid --name imported
        generation promote next --approval q1
        generation register root --checkpoint {sha(3)}
        transfer record --checkpoint model-2 --source side-1 --target side-0 --maximize won .9 .6
        outcome record --pull-request {LINK(10**6)} --merged true
        episode env register --file gates.json
        episode record --env ci --tree feature --gate tests=0
        benchmark register --file benchmarks/exam.json
        contamination declare old side-0
        loop resume bandit
        demo ../demo
    """),
    [
        lambda p: p.write("../new.json", GRID | {"name": "new", "sources": ["src/**/*.py"]}),
        Command("env register --file ../new.json"),
    ],
    commands("""
        run start fed --env grid
        run log fed --file ../metrics.ndjson
        run checkpoint fed ../model.pt
        run finish fed
        run resume fed --from-step 5
    """),
    Command("run exec quick --env grid -- python3 logs.py", call="exec_run"),
    [
        lambda p: p.tracker.amend_approval("demo", promotions=2, env_steps=4096),
        Command("loop run loop.json --name again"),
    ],
    commands("retract run-0 --reason doubt\nreinstate run-0"),
    commands("sweep plan more --file ../sweep.json\nsweep run more --arms 1"),
    commands("episode run --env ci --tree feature\nepisode replay {0.episode}"),
    commands("""
        approval grant q2 --promotions 1 --proxy train-score --held-out holdout
        approval amend q2 --promotions 2
        approval move q2 --to here
        approval revoke q2
    """),
    commands(f"""
        study seal ../more-banks.json
        study init dawn
        study plan dawn
        study confirm dawn all
        study approve dawn
        candidate launch dawn/baseline {_GO}
        candidate propose dawn/alive {_REASONED} --patch candidates/alive.patch
        candidate validate dawn/alive
        candidate revert dawn/alive
        candidate propose dawn/shaping {_REASONED} --patch candidates/shaping.patch
        study run dawn {_GO}
        candidate decide dawn/shaping
        study reflect dawn
        study finish dawn
        candidate launch dawn/shaping {_GO}
        candidate launch dawn/baseline {_GO} --yes
        study freeze dawn
        study freeze dawn --yes
        study query dawn/shaping --banks scale --sealed ../banks.json
        study run dawn {_GO} --sealed ../banks.json
        study reveal dawn --sealed ../banks.json
    """),
]
_EDITS = [
    [
        edit("rewards.py"),
        Command("status --json"),
        Command("env diff grid"),
        Command("run list --where stale=true --limit 50"),
        Command("leaderboard arena --json"),
        Command("review HEAD --worktree"),
        Command("refresh"),
        Command("env equate grid --reason harmless --dry-run"),
        Command("env retire grid --reason replaced --dry-run"),
        restore,
    ],
    [
        edit("logs.py"),
        Command("benchmark equate old --reason harmless --dry-run"),
        Command("benchmark retire old --reason replaced --dry-run"),
        restore,
    ],
    [edit("side-0.py"), Command("refresh --execute"), restore],
]
_UPKEEP = [
    commands("hooks uninstall\nhooks install"),
    [
        lambda p: p.sync(),
        _clone,
        Command("-C {0.beside}/clone init"),
        Command("-C {0.beside}/clone run list --limit 50"),
        Command("-C {0.beside}/clone note run-7 Seen"),
        Command("-C {0.beside}/clone sync"),
        Command("merge-driver --fetch"),
        lambda p: p.tracker.note("run-7", "Answered"),
        Command("hooks pre-push origin ../remote.git"),
    ],
    Command("gc"),
    commands("purge run-9\nshow run-7  # the first command after a purge builds the index"),
    [
        *commands(f"""
            approver add lead --key ../lead.pub
            approver pin {{0.approver}}
            approver add deputy --key ../deputy.pub {_SIGNED}
            approver remove deputy {_SIGNED}
        """),
        _forge_grant,
        Command(f"approver sign unsigned {_SIGNED}"),
    ],
]
COMMANDS = [*_READS, *_CALLS, *_WRITES, *_EDITS, *_UPKEEP]

_PROMOTION = {"generation": "next", "approval": "q1"}
_SEARCH = {"where": "config.lr<1e-3", "sort": "-metrics.return"}
TOOLS = [
    Tool("status"),
    Tool("invalidate", {"reference": "grid"}),
    Tool("invalidate", {"reference": "side-0.py"}),
    Tool("why", {"reference": "next"}),
    Tool("show", {"reference": "run-7"}),
    Tool("environments"),
    Tool("benchmarks"),
    Tool("runs"),
    Tool("runs", _SEARCH),
    Tool("run", {"reference": "wide-a"}),
    Tool("curve", {"run": "long-a", "metric": "return"}),
    Tool("compare", {"a": "long-a", "b": "long-b"}),
    Tool("compare", {"a": "wide-a", "b": "wide-b"}),
    Tool("paired", {"candidate": "candidate", "incumbent": "incumbent", "metric": "return"}),
    Tool("leaderboard", {"benchmark": "arena"}),
    Tool("contamination", {"benchmark": "holdout"}),
    Tool("checkpoints"),
    Tool("evals"),
    Tool("generations"),
    Tool("lineage"),
    Tool("approvals"),
    [Tool("check_promotion", _PROMOTION), Tool("promote", _PROMOTION)],
    Tool("register_generation", {"name": "root", "checkpoint": sha(3)}),
    Tool("record_eval", {"benchmark": "arena", "checkpoint": "model-2", "score": 0.5}),
    Tool("note", {"reference": "run-7", "text": "Promising"}),
    Tool("tag", {"reference": "run-7", "tag": "best"}),
    [_live_run, Tool("runs", _SEARCH, "beside a live run"), lambda p: p.handle.finish()],
    [edit("rewards.py"), *(Tool(n, remark="most runs stale") for n in ("status", "runs")), restore],
]
VIEWS = [
    *map(View, ("status", "runs", "graph", "lineage", "sweeps", "transfers", "budgets", "studies")),
    View("runs?where=config.lr<1e-3&sort=-metrics.return.max"),
    View("curves"),
    View("curves?run=<long-a>"),
    View("graph?around=<model-2>"),
    View("leaderboards?id=<arena>"),
    View("record?id=<wide-a>"),
    View("record?id=<next>"),
    View("record?id=<grid>"),
    [edit("rewards.py"), *(View(name, "most runs stale") for name in ("status", "graph")), restore],
]


def steps_of(scene):
    return scene if isinstance(scene, list) else [scene]


def without_a_case():
    """Each command, call, tool and view that nothing here times."""
    from rltrack.mcp.tools import TOOLS as offered
    from rltrack.web.views import VIEWS as served

    def all_of(kind):
        steps = (step for scene in COMMANDS + TOOLS + VIEWS for step in steps_of(scene))
        return [step for step in steps if isinstance(step, kind)]

    calls = {f"Run.{name}" for name in dir(rltrack.Run) if not name.startswith("_")}
    calls |= METHODS | {name for name in rltrack.__all__ if name.islower()}
    called = {name for each in all_of(Command) for name in each.calls}
    lacking = {
        "command": map(" ".join, _commands().keys() - {each.path for each in all_of(Command)}),
        "call": calls - PLUMBING - called - {each.name for each in all_of(Call)},
        "tool": offered.keys() - {each.name for each in all_of(Tool)},
        "view": served.keys() - {each.name for each in all_of(View)},
    }
    return sorted(f"{kind} {name}" for kind, names in lacking.items() for name in names)
