import io
import json
import math

from project import REWARDS, refused, sha
from seeds import add_run, log

from rltrack.graph.folding import Folded
from rltrack.records.edges import Edge


def node_of(graph, label):
    return next(node for node in graph.nodes if node.label == label)


def test_a_large_fan_folds_and_its_count_stays_exact(project):
    with project.tracker.batch():
        for number in range(10):
            run = project.tracker.create_run(f"r{number}", env="grid").id
            project.tracker.save_checkpoint(run, sha(number), step=0)
    graph = project.tracker.graph()
    assert [(n.kind, n.count) for n in graph.nodes[2:]] == [("run", 10), ("checkpoint", 10)]
    assert node_of(graph, "grid@1").invalidated == 20
    cut = project.tracker.graph(limit=3)
    assert (cut.omitted, node_of(cut, "grid@1").invalidated) == (10, 20)
    around = project.tracker.graph("r3")
    assert [node.kind for node in around.nodes] == ["env", "run", "checkpoint"]
    assert node_of(around, "r3").invalidated == 1


def test_a_version_lights_up_the_results_of_those_equated_with_it(project):
    project.train("old")
    project.write("rewards.py", REWARDS + "# A comment.\n")
    project.tracker.equate("grid", reason="comments only")
    project.train("new")
    versions = [node for node in project.tracker.graph().nodes if node.kind == "env"]
    assert [node.invalidated for node in versions] == [4, 4]


def test_a_loop_can_still_be_drawn():
    edges = [Edge("derived", *ends) for ends in ("ab", "bc", "cb")]
    folded = Folded([], edges, lambda record: None)
    assert [fold.layer for fold in folded.folds] == [0, 1, 1]
    assert folded.downstream({0}) == {1, 2}


def test_thinning_keeps_spikes_and_counts_what_cannot_be_drawn(project):
    values = [1.0] * 1000
    values[333], values[334], values[700] = 50.0, -50.0, math.inf
    add_run(project.tracker, "a", values)
    (trace,) = project.tracker.traces("a", axis="step", buckets=10)
    assert {(333, 50), (334, -50)} <= set(zip(trace.x, trace.y, strict=True))
    assert (trace.points, trace.non_finite, len(trace.mean_y)) == (1000, 1, 10)
    assert len(trace.x) <= 22 and max(trace.mean_y) < 1.01
    (near,) = project.tracker.traces("a", axis="step", window=(10, 12))
    assert near.x == [9, 10, 11, 12, 13]


def test_another_axis_drops_the_points_that_it_cannot_place(project):
    run = project.tracker.create_run("a", env="grid").id
    times = [{"wall_clock_ms": 5000}, {}, {"wall_clock_ms": 7500}]
    lines = [{"step": s, "metric": "return", "value": s} | time for s, time in enumerate(times)]
    project.tracker.log_file(run, io.BytesIO("\n".join(map(json.dumps, lines)).encode()))
    log(project.tracker, run, {1: 30, 2: 10}, "frames")

    def along(axis):
        return [(t.x, t.y) for t in project.tracker.traces(run, metric="return", axis=axis)]

    assert along("@seconds") == [([0, 2.5], [0, 2])]
    assert along("@metric:frames") == [([10, 30], [2, 1])]
    assert along("episodes") == []


def test_too_many_runs_are_refused_before_any_is_read(project):
    with refused("invalid_limit"):
        project.tracker.traces(map(str, range(101)))


def test_the_revision_changes_with_the_store_a_spool_and_each_edit(project):
    seen = [project.tracker.revision()]
    assert project.tracker.revision() == seen[0]
    with project.tracker.start_run("a", env="grid") as run:
        for step in range(2):
            run.log({"return": 1}, step=step)
            seen.append(project.tracker.revision())
    for text in (REWARDS, "x = 1", "x = 22"):
        project.write("rewards.py", text)
        seen.append(project.tracker.revision())
    assert len(set(seen)) == len(seen)
