import asyncio
import json
import os
import sys
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from lineages import Programme
from mcp import Client, StdioServerParameters
from project import GRID, REWARDS, RLTRACK, Project, sha
from seeds import add_run

import rltrack
from rltrack.mcp.server import build_server
from rltrack.mcp.tool import MOST_CHARACTERS
from rltrack.mcp.tools import TOOLS

pytestmark = pytest.mark.heavy
WRITERS = {"promote", "register_generation", "record_eval", "note", "tag"}


class Agent:
    """The SDK's client checks each reply against the tool's output schema."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def reply(self, tool, /, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        reply = json.loads(result.content[0].text)
        assert reply == result.structured_content and result.is_error != reply["ok"]
        assert len(result.content[0].text) <= MOST_CHARACTERS
        return reply

    def data(self, tool, /, **arguments):
        reply = self.reply(tool, **arguments)
        assert reply["ok"], reply
        return reply["data"]

    def error(self, tool, /, **arguments):
        return self.reply(tool, **arguments)["error"]


@pytest.fixture
def connect():
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def to(project, **options):
            client = Client(build_server(rltrack.Tracker(project.root), **options))
            return Agent(portal, stack.enter_context(portal.wrap_async_context_manager(client)))

        yield to


@pytest.fixture
def programme(tmp_path):
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    programme.candidate("g1")
    return programme


def many_runs(project, number, **options):
    with project.tracker.batch():
        for each in range(number):
            project.tracker.create_run(f"run-{each:03}", env="grid", seed=each, **options)


def test_a_client_over_stdio_edits_a_reward_and_learns_the_stale_paths_in_one_call(project):
    project.train("ppo", 0.9)
    command = StdioServerParameters(
        command=RLTRACK, args=["-C", str(project.root), "mcp"], env=dict(os.environ)
    )

    async def session():
        async with Client(command) as client:
            before = await client.call_tool("status")
            project.write("rewards.py", "def reward(goal):\n    return 2.0\n")
            after = await client.call_tool("status")
            return before.structured_content["data"], after.structured_content["data"]

    before, after = asyncio.run(session())
    assert before["stale"] == []
    assert [changed["files"] for changed in after["changed"]] == [["rewards.py"]]
    paths = [[after["labels"][step] for step in row["path"]] for row in after["stale"]]
    assert paths[:2] == [["grid@1", "ppo"], ["grid@1", "ppo", "ppo.pt"]]
    assert [row["kind"] for row in after["stale"]] == ["run", "checkpoint", "eval"]


def test_every_reading_tool_answers_as_the_command_does_and_writes_nothing(programme, connect):
    programme.tracker.promote("g1", approval="q1")
    programme.candidate("g2", 0.7, parent="g1")
    for group, seed in ((group, seed) for group in ("old", "new") for seed in range(3)):
        programme.train(f"{group}-{seed}", group=group, seed=seed)
    agent, before = connect(programme), programme.git("for-each-ref")
    asked = {
        "status": ({}, "status"),
        "invalidate": ({"reference": "new-0"}, "invalidate new-0"),
        "why": ({"reference": "g1"}, "why g1"),
        "show": ({"reference": "grid"}, "show grid"),
        "environments": ({}, "env list"),
        "benchmarks": ({}, "benchmark list"),
        "run": ({"reference": "new-0"}, "run show new-0"),
        "curve": ({"run": "new-0", "metric": "return"}, "plot new-0 --metric return"),
        "compare": ({"a": "old-0", "b": "new-0"}, "compare old-0 new-0"),
        "paired": (
            {"candidate": "new", "incumbent": "old", "metric": "return"},
            "stats paired --candidate new --incumbent old --metric return",
        ),
        "leaderboard": ({"benchmark": "holdout", "env": "grid"}, "leaderboard holdout --env grid"),
        "contamination": ({"benchmark": "holdout"}, "contamination check holdout"),
        "checkpoints": ({"run": "new-0"}, "checkpoint list --run new-0"),
        "evals": ({"benchmark": "holdout"}, "eval list --benchmark holdout"),
        "generations": ({"promoted": True}, "generation list --promoted"),
        "lineage": ({"head": "g2"}, "lineage g2"),
        "approvals": ({}, "approval list"),
    }
    for tool, (arguments, command) in asked.items():
        ours, theirs = agent.data(tool, **arguments), programme.data(*command.split())
        assert ours.pop("labels", {}).items() <= theirs.pop("labels", {}).items(), tool
        assert ours == theirs, tool
    assert agent.data("runs", where="group=new")["total"] == 3
    verdict = agent.data("check_promotion", generation="g2", approval="q1")
    assert (verdict["dry_run"], verdict["held_out_score"]) == (True, 0.7)
    assert agent.tools().keys() == {*asked, "runs", "check_promotion"}
    assert programme.git("for-each-ref") == before


def test_it_is_read_only_unless_told_otherwise(project, connect):
    agent, before = connect(project), project.tip()
    assert all(tool.annotations.read_only_hint for tool in agent.tools().values())
    for tool in WRITERS:
        assert agent.error(tool, reference="grid", text="hello")["code"] == "read_only"
    assert project.tip() == before


def test_with_write_it_records_and_promotes_but_cannot_widen_permission(programme, connect):
    agent = connect(programme, write=True)
    tools = agent.tools()
    assert {name for name, tool in tools.items() if not tool.annotations.read_only_hint} == WRITERS
    for name in ("grant_approval", "amend", "equate", "retire", "retract", "purge", "exec"):
        assert agent.error(name)["code"] == "unknown_tool"
    agent.data("register_generation", name="root", checkpoint=sha(1))
    agent.data("record_eval", benchmark="holdout", checkpoint="g1.pt", score=1)
    agent.data("note", reference="g1", text="looks good")
    agent.data("tag", reference="g1", tag="best")
    assert agent.data("promote", generation="g1", approval="q1")["held_out_score"] == 0.81
    shown = programme.tracker.show("g1")
    assert (shown.tags, shown.notes[0].detail) == (["best"], "looks good")
    assert programme.tracker.approval("q1").left == 2


def test_a_refusal_keeps_its_code_hint_and_details(programme, connect):
    programme.candidate("worse", 0.4)
    found = connect(programme).error("check_promotion", generation="worse", approval="q1")
    assert found == programme.refusal("worse")


def test_it_sees_writes_edits_and_undone_edits_at_once(project, connect):
    agent = connect(project)

    def seen():
        return (
            len(agent.data("status")["stale"]),
            len(agent.data("invalidate", reference="grid")["invalidated"]),
            [row["name"] for row in agent.data("runs", where="stale=false", sort="name")["rows"]],
            len(agent.data("leaderboard", benchmark="holdout")["rows"]),
        )

    project.train("a", 0.9)
    assert seen() == (0, 3, ["a"], 1)
    assert project.installed("run", "start", "b", "--env", "grid").returncode == 0
    assert seen() == (0, 4, ["a", "b"], 1)
    project.write("rewards.py", "changed = True\n")
    assert seen() == (4, 4, [], 0)
    project.write("rewards.py", REWARDS)
    assert seen() == (0, 4, ["a", "b"], 1)


def test_it_follows_a_run_that_is_still_logging(project, connect):
    agent = connect(project)
    with project.tracker.start_run("live", env="grid") as run:
        for step in range(2):
            run.log({"return": step}, step=step)
            assert agent.data("runs", where="metrics.return>0")["total"] == step


@pytest.mark.parametrize(
    ("tool", "arguments", "rows"),
    [("invalidate", {"reference": "grid"}, "invalidated"), ("runs", {}, "rows")],
)
def test_pages_fit_state_the_full_count_and_miss_no_row(project, connect, tool, arguments, rows):
    many_runs(project, 130, config={"lr": 0.1})
    agent, offset, names, pages = connect(project), 0, [], 0
    while offset is not None:
        reply = agent.reply(tool, **arguments, offset=offset, limit=200)
        assert reply["page"]["totals"][rows] == 130
        names += [row["name"] for row in reply["data"][rows]]
        offset, pages = reply["page"]["next"], pages + 1
    assert sorted(names) == [f"run-{each:03}" for each in range(130)] and pages > 1
    assert agent.data(tool, **arguments, offset=500)[rows] == []


def test_a_page_has_the_labels_of_its_own_rows_only(project, connect):
    many_runs(project, 30)
    data = connect(project).data("invalidate", reference="grid", limit=2)
    assert sorted(data["labels"].values()) == ["grid@1", "run-000", "run-001"]


def test_one_huge_record_is_cut_and_says_by_how_much(project, connect):
    config = {"text": "x" * 60_000, "list": list(range(5000)), "wide": dict.fromkeys("abc", 1)}
    project.tracker.create_run("big", env="grid", config=config)
    reply = connect(project).reply("run", reference="big")
    assert reply["page"]["cut"] == {"config.text": 60_000, "config.list": 5000}
    shown = reply["data"]["config"]
    assert (shown["list"][0], shown["list"][-1], shown["wide"]) == (0, 4999, config["wide"])


def test_a_file_name_that_is_not_utf8_is_spelt_out_and_the_server_lives(project, connect):
    project.write("lib/a.py", REWARDS)
    project.write("envs/lib.json", GRID | {"name": "lib", "sources": ["lib/*.py"]})
    project.tracker.create_run("a", env="envs/lib.json")
    project.write(os.fsdecode(b"lib/caf\xe9.py"), REWARDS)
    assert connect(project).data("status")["changed"][0]["files"] == [r"lib/caf\udce9.py"]


def test_paired_takes_what_its_refusals_ask_for(project, connect):
    with project.tracker.batch():
        for group, seed in ((group, seed) for group in ("old", "new") for seed in range(2)):
            name, curve = f"{group}-{seed}", {98 + seed: seed + (group == "new")}
            add_run(project.tracker, name, curve, group=group, seed=seed, config={"out": name})
    agent, asked = connect(project), {"candidate": "new", "incumbent": "old", "metric": "return"}
    assert agent.error("paired", **asked)["code"] == "group_mixes_configurations"
    assert agent.error("paired", **asked, ignore=["out"])["code"] == "step_mismatch"
    assert agent.error("paired", **asked, ignore=["out"], tags={"a": "b"})["code"] == "not_found"
    assert agent.data("paired", **asked, ignore=["out"], window=5)["mean"] == 1


def test_divergence_is_spelt_out(project, connect):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"loss": 1.0}, step=0)
        run.log({"loss": float("nan")}, step=1)
    assert connect(project).data("run", reference="a")["metrics"]["loss"]["last"] == "NaN"


def test_bad_arguments_are_refused_by_name_and_the_server_lives(project, connect):
    agent, before = connect(project, write=True), project.tip()
    os.mkfifo(project.root / "pipe")
    for tool, arguments, code in [
        ("why", {}, "missing_argument"),
        ("why", {"reference": 5}, "invalid_usage"),
        ("why", {"reference": ""}, "invalid_usage"),
        ("why", {"reference": "a\0b"}, "invalid_usage"),
        ("why", {"reference": "x" * 5000}, "invalid_usage"),
        ("why", {"reference": "nobody"}, "not_found"),
        ("why", {"ref": "grid", "reference": "grid"}, "invalid_usage"),
        ("why", {"reference": "pipe"}, "file_read_failed"),
        ("status", {"limit": 0}, "invalid_usage"),
        ("status", {"offset": -1}, "invalid_usage"),
        ("runs", {"where": "lr <"}, "invalid_where"),
        ("runs", {"sort": "colour"}, "invalid_field"),
        ("lineage", {"gap_window": 1}, "invalid_gap_window"),
        (
            "record_eval",
            {"benchmark": "holdout", "checkpoint": sha(1), "score": True},
            "invalid_usage",
        ),
        ("note", {"reference": "grid", "text": " "}, "empty_text"),
    ]:
        error = agent.error(tool, **arguments)
        assert error["code"] == code and error["hint"], (tool, arguments)
    assert agent.data("status")["stale"] == [] and project.tip() == before


def test_blank_filters_and_numbers_as_text_are_understood(project, connect):
    many_runs(project, 3)
    assert len(connect(project).data("runs", where="", sort="", limit="2")["rows"]) == 2


def test_a_fault_of_ours_is_a_refusal_too(project, connect, monkeypatch):
    monkeypatch.delenv("RLTRACK_DEBUG")
    monkeypatch.setattr("rltrack.tracker.staleness.status", lambda *given: 1 / 0)
    assert connect(project).error("status")["code"] == "internal_error"


def test_before_init_it_starts_and_says_what_to_do(tmp_path, connect):
    project = Project(tmp_path)
    project.git("init", "-q")
    agent = connect(project)
    assert agent.error("status")["code"] == "not_initialized"
    project.tracker.init()
    assert agent.data("status")["stale"] == []


def test_the_command_refuses_json_and_names_the_missing_extra(project, monkeypatch):
    assert project.error("mcp", status=2)["code"] == "invalid_usage"
    monkeypatch.setitem(sys.modules, "mcp", None)
    status, stdout, stderr = project.cli("mcp")
    assert (status, stdout) == (2, "") and "rltrack[mcp]" in stderr


def test_the_agents_page_lists_every_tool():
    from generate import ROOT

    page = (ROOT / "docs/agents.md").read_text(encoding="utf-8")
    assert [name for name in TOOLS if f"`{name}`" not in page] == []
