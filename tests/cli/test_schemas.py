import json
import shlex

import jsonschema
import pytest
from lineages import Programme
from project import GRID, HOLDOUT, sha

from rltrack.cli.schemas import leaves, schema, schema_names

SWEEP = {"env": "grid", "search_space": {"lr": [1, 2]}, "seeds": 2, "selection_rule": "none"}
GATES = {"name": "ci", "version": 1, "gates": [{"name": "tests", "command": "true"}]}
RECEIPT = {
    "seed_policy": "fixed",
    "library_versions": {"torch": "2"},
    "device": "cpu",
    "environment_version": "1",
}
# Each command runs after those before it, in one project.
TOUR = f"""\
env register --file envs/grid.json
benchmark register --file benchmarks/holdout.json
run start c --env grid --config config.json --seed 1 --dry-run
run start c --env grid --config config.json --seed 1
run log c --file metrics.ndjson
run checkpoint c {sha(1)} --step 1
run finish c
run resume c --from-step 1
run recover
run list
run show c
run metrics c
run export c --output c.csv
run import log.csv --env grid --name imported
checkpoint derive {sha(2)} --from {sha(1)}
eval record --benchmark holdout --checkpoint {sha(1)} --score 0.9
leaderboard holdout
eval list
checkpoint list
compare c new-0
plot c --metric return
stats paired --candidate new --incumbent old --metric return
stats aggregate --group new --metric return --normalize scales.json
contamination check holdout
contamination check train-score c
approval grant q2 --promotions 1 --proxy train-score --held-out holdout
generation promote g1 --approval q1
generation show g1
generation list
generation register other --checkpoint {sha(3)}
lineage
approval list
approval show q1
approval revoke q2 --reason done
approver list
sweep plan search --file sweep.json
sweep status search
episode env register --file gates.json
episode env list
episode list
outcome list
transfer list
note c hello
tag c good
rename c d
show d
history
retract d --reason wrong
reinstate d
env list
benchmark list
benchmark show holdout
export
export g1 --format in-toto --output g1.intoto.json
schema
schema status
verify
EDIT
status
review HEAD --worktree
invalidate grid
why g1
env show grid
env diff grid
env retire grid --reason deliberate
gc
"""


def closed(described):
    """The published schemas allow further keys; ours must leave none out."""
    for each in described.get("$defs", {}).values():
        if "properties" in each:
            each["properties"]["dry_run"] = {"const": True}
            each["additionalProperties"] = False
    return described


def name_of(words):
    path = next(path for path, _ in leaves() if tuple(words[: len(path)]) == path)
    return f"replies/{'-'.join(path)}"


def test_every_command_that_replies_has_a_schema():
    names = schema_names()
    assert {name_of(path) for path, _ in leaves()} - set(names) == {"replies/mcp"}
    for name in names:
        assert json.dumps(schema(name), allow_nan=False).count('"type"'), name


@pytest.mark.heavy
def test_every_schema_is_valid():
    for name in schema_names():
        jsonschema.Draft202012Validator.check_schema(schema(name))


@pytest.mark.heavy
def test_real_replies_and_records_meet_their_schemas(tmp_path):
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    programme.candidate("g1")
    for group, seed in ((group, seed) for group in ("old", "new") for seed in range(3)):
        with programme.tracker.start_run(
            f"{group}-{seed}", env="grid", group=group, seed=seed
        ) as r:
            r.log({"return": seed * (2 if group == "new" else 1)}, step=0)
    programme.write("config.json", {"lr": 0.1, "net": {"widths": [1, 2]}})
    programme.write("metrics.ndjson", '{"step": 0, "return": 1}\n{"step": 1, "return": NaN}\n')
    programme.write("log.csv", "step,return\n0,1\n1,2\n")
    programme.write("scales.json", {"grid": [0, 10]})
    programme.write("sweep.json", SWEEP)
    programme.write("gates.json", GATES)
    for words in map(shlex.split, TOUR.splitlines()):
        if words == ["EDIT"]:
            programme.write("rewards.py", "changed = True\n")
            continue
        reply = {"ok": True, "data": programme.data(*words)}
        jsonschema.Draft202012Validator(closed(schema(name_of(words)))).validate(reply)

    kinds = set()
    for line in programme.git("notes", "--ref=rltrack", "list").splitlines():
        if (data := programme.tracker.store.objects.blob(line.split()[0])).startswith(b"{"):
            kinds.add(kind := (record := json.loads(data))["kind"])
            jsonschema.Draft202012Validator(schema(f"records/{kind}")).validate(record)
    assert kinds >= {"env", "run", "finish", "checkpoint", "eval", "promotion", "sweep", "spend"}


def test_a_reply_with_a_wrong_or_missing_key_fails_its_schema(project):
    project.train("a")
    data, described = project.data("run", "list"), schema("run list")
    jsonschema.validate({"ok": True, "data": data}, described)
    row = data["rows"][0]
    for wrong in (row | {"seed": "1"}, row | {"state": "fine"}, {"id": row["id"]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"ok": True, "data": data | {"rows": [wrong]}}, described)


def test_a_refusal_meets_its_schema(project):
    error = project.error("why", "nobody", status=3)
    jsonschema.validate({"ok": False, "error": error}, schema("error"))


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("environment", GRID),
        ("environment", GRID | {"version": 2, "sources": "rewards.py", "task_suite": "maze"}),
        ("benchmark", HOLDOUT),
        ("gate_environment", GATES),
        ("gate_results", {"tests": 0}),
        ("gate_results", {"gate_results": [{"name": "tests", "exit_code": 0}]}),
        ("sweep", SWEEP),
        ("loop", {"name": "up", "env": "grid", "approval": "q1", "trainer": "train.py:Trainer"}),
        ("study", {"goal": "Reach the goal sooner", "mode": "autonomous"}),
        ("receipt", RECEIPT),
        ("normalization", {"maze-1": [0, 1], "maze-2": {"random": 0, "human": 5}}),
    ],
)
def test_spec_files_meet_their_schemas_and_others_do_not(name, spec):
    validator = jsonschema.Draft202012Validator(schema(f"specs/{name}"))
    validator.validate(spec)
    assert not validator.is_valid(spec | {next(iter(spec)): [None]})


def test_the_command_lists_and_prints_schemas_outside_a_repository(tmp_path):
    anywhere = Programme(tmp_path)
    assert {"records/run", "specs/sweep", "replies/status"} <= set(anywhere.text("schema").split())
    assert json.loads(anywhere.text("schema", "run", "list")) == schema("replies/run-list")


def test_a_wrong_or_ambiguous_name_says_what_to_type(project):
    assert "replies/leaderboard" in project.error("schema", "leaderbord", status=3)["hint"]
    assert project.error("schema", "../../etc/passwd", status=3)["code"] == "not_found"
    error = project.error("schema", "note", status=2)
    assert error["details"]["names"] == ["records/note", "replies/note"]
