import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import GRID, HOLDOUT, refused, sha

choices = st.integers(0, 50)
steps = st.lists(
    st.tuples(st.sampled_from(["run", "save", "derive", "eval"]), choices, choices, choices),
    min_size=4,
    max_size=14,
)


def build(tracker, plan):
    """Record a random programme, and return its nodes and edges as a plain reference has them."""
    envs = [tracker.register_environment(GRID | {"name": f"e{n}"}).id for n in range(2)]
    benchmarks = [tracker.register_benchmark(HOLDOUT | {"name": f"b{n}"}).id for n in range(2)]
    runs, checkpoints, results, edges = [], [], [], set()

    def pick(items, choice):
        return items[choice % len(items)]

    for number, (action, a, b, c) in enumerate(plan):
        if action == "run" or not runs:
            inputs = {"env": pick(envs, a)}
            if checkpoints:
                inputs |= {"base": pick(checkpoints, b)} if b % 2 else {}
                inputs |= {"policy": pick(checkpoints, c)} if c % 3 == 0 else {}
            runs.append(tracker.create_run(f"r{number}", **inputs).id)
            edges |= {(source, runs[-1]) for source in inputs.values()}
        elif action == "save" or not checkpoints:
            checkpoints.append(tracker.save_checkpoint(pick(runs, a), sha(number)).id)
            edges.add((pick(runs, a), checkpoints[-1]))
        elif action == "derive":
            sources = {pick(checkpoints, a), pick(checkpoints, b)}
            checkpoints.append(tracker.derive_checkpoint(sha(number), sources).id)
            edges |= {(source, checkpoints[-1]) for source in sources}
        else:
            scored, benchmark = pick(checkpoints, a), pick(benchmarks, b)
            results.append(tracker.record_eval(benchmark=benchmark, checkpoint=scored, score=1).id)
            makers = [source for source, made in edges if made == scored and source in runs]
            edges |= {(source, results[-1]) for source in (scored, benchmark, *makers)}
    return [*envs, *benchmarks, *runs, *checkpoints, *results], edges


def naive_paths(root, edges):
    """Try every path, and keep the shortest and then the lowest to each node."""
    best, waiting = {}, [[root]]
    while waiting:
        path = waiting.pop()
        known = best.setdefault(path[-1], path)
        best[path[-1]] = min(known, path, key=lambda each: (len(each), each))
        waiting += [[*path, target] for source, target in edges if source == path[-1]]
    del best[root]
    return best


@pytest.mark.heavy
@settings(max_examples=40)
@given(steps)
def test_invalidation_equals_a_naive_reference(project, plan):
    with project.tracker.dry_run():
        nodes, edges = build(project.tracker, plan)
        for root in nodes:
            found = project.tracker.invalidate(root).invalidated
            assert {each.id: each.path for each in found} == naive_paths(root, edges)
            upstream = naive_paths(root, {(target, source) for source, target in edges})
            assert {each.id for each in project.tracker.why(root).upstream} == upstream.keys()


def kinds(project, reference):
    return [each.kind for each in project.tracker.invalidate(reference).invalidated]


def test_invalidation_flows_downstream_only(project):
    project.train("a", 0.9)
    assert kinds(project, "holdout") == kinds(project, "benchmarks/holdout.json") == ["eval"]
    assert kinds(project, "a.pt") == ["eval"]
    assert kinds(project, "a") == ["checkpoint", "eval"]
    assert kinds(project, "rewards.py") == kinds(project, "envs") == ["run", "checkpoint", "eval"]


def test_a_name_covers_every_version(project):
    first = project.tracker.environment("grid").id
    project.train("a")
    project.write("rewards.py", "changed = True\n")
    project.train("b")
    assert kinds(project, "grid") == ["run", "run", "checkpoint", "checkpoint"]
    assert kinds(project, first) == ["run", "checkpoint"]


def test_weights_that_a_run_left_unchanged_do_not_depend_on_it(project):
    project.train("a", 0.9)
    project.tracker.create_run("idle", env="grid", base="a.pt")
    project.tracker.save_checkpoint("idle", "a.pt")
    assert kinds(project, "idle") == []


def test_an_event_about_a_record_is_no_root(project):
    project.train("a")
    finish = next(event for event in project.tracker.history("a") if event.kind == "finish")
    with refused("wrong_invalidation_root"):
        project.tracker.invalidate(finish.id)
