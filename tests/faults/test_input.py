import json
import random
import re
from array import array

import pytest
import zstandard
from faults.forgeries import failures_with, forge, records_by_kind, rich_store
from faults.oversized import CASES
from faults.parsers import ORIGIN, PARSERS, storable
from lineages import Programme
from project import GRID
from team import add_note, log

from rltrack.metrics.points import Points, series_key
from rltrack.metrics.segment import build_segments
from rltrack.records.documents import parse_document
from rltrack.records.edges import Edge, about
from rltrack.records.record import encode_record
from rltrack.records.refusals import BadInput

pytestmark = pytest.mark.heavy
ONE_POINT = Points(array("q", [0]), array("d", [1]))


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_for_that_reason(name):
    read, make = CASES[name]
    with pytest.raises(
        (BadInput, ValueError), match=r"(larger|deeper|longer|more|values) than|too"
    ):
        read(make())


def test_what_only_looks_oversized_is_read():
    commas = json.dumps({"a": '\\",' * 2_100_000}).encode()
    assert len(parse_document(commas, "a.json")["a"]) == 6_300_000
    assert parse_document(commas, "-").keys() == {"a"}
    assert len(parse_document(b"a = [" + b"0.5, " * 1000 + b"]", "a.toml")["a"]) == 1000
    assert parse_document(b"a: &a {b: 1}\nc: {<<: *a}", "a.yaml") == {"a": {"b": 1}, "c": {"b": 1}}


def test_series_with_long_tags_are_spread_over_segments_that_readers_accept():
    tags = {str(number): "x" * 1000 for number in range(40)}
    storable((series_key(f"m{number}", tags, None), ONE_POINT) for number in range(120))


@pytest.mark.parametrize("text", ["a: !!bool maybe", "%YAML 1.3\n---\na: 1", 'a: "\\UC0000041"'])
def test_yaml_that_trips_its_parser_is_refused(text):
    with pytest.raises(BadInput, match="invalid_yaml"):
        parse_document(text.encode(), "a.yaml")


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_reads_or_refuses_whatever_byte_is_changed(name, tmp_path):
    (parse, seeds), rng = PARSERS[name], random.Random(0)
    for seed in seeds(tmp_path):
        for _ in range(20):
            at = rng.randrange(len(seed))
            parse(seed[:at] + bytes([rng.choice(b'\0\n"[{,-9\xff')]) + seed[at + 1 :], tmp_path)


def test_a_spool_with_a_damaged_owner_is_set_aside_and_stops_no_write(project):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        (spool,) = (project.root / ".git/rltrack/spools").iterdir()
        content = spool.read_bytes()
    spool.with_stem(f"{spool.stem}0").write_bytes(content.replace(b'"attempt":1', b'"attempt":-1'))
    project.tracker.create_run("next", env="grid")
    assert [each.suffix for each in spool.parent.iterdir()] == [".orphan"]


def test_a_forged_sequence_number_does_not_stop_later_appends(project):
    run = project.tracker.create_run("a", env="grid").id
    origin = ORIGIN._replace(run=run, sequence=2**63 - 1)
    (data,) = build_segments(origin, [(series_key("loss", None, None), ONE_POINT)])
    assert data.startswith(zstandard.FRAME_HEADER) and add_note(project, data)
    log(project, run, 1, 2.0)
    assert project.tracker.series("a", "loss").values.tolist() == [1, 2]


def test_a_record_cannot_hold_edges_between_others(project):
    first, second = (project.train(name).id for name in "ab")
    run = project.tracker.read(lambda view: view.facts.get(first))
    env = run.source("trained_on")
    for kind, body, edges in (
        ("run", run.body, [Edge("trained_on", env), about(second)]),
        ("note", {"text": "x"}, [about(first), Edge("base", first, second)]),
        ("note", {"text": "x"}, [Edge("about", first, second)]),
    ):
        add_note(project, encode_record(kind, body, edges, run.event))
    notes = project.tracker.read(lambda view: view.facts.quarantined())
    assert ["cannot speak for" in note.cause for note in notes] == [True] * 3


def test_no_valid_record_stops_a_listing(tmp_path):
    project, rng = rich_store(tmp_path), random.Random(0)
    by_kind = records_by_kind(project)
    forgeries = list(filter(None, (forge(rng, by_kind) for _ in range(100))))
    assert len(forgeries) > 10
    assert [failure for data in forgeries for failure in failures_with(project, data)] == []


def test_an_edge_to_a_lookalike_id_is_not_an_edge_to_the_real_record(project):
    """The index keys on a hash's first digits, and guards go by the kind in an id."""
    run = project.train("a", 0.9).id
    real = project.tracker.read(lambda view: view.facts.of_kind("eval")[0])
    finish = project.tracker.read(lambda view: view.facts.about(run, "finish")[0])
    lookalike = about(finish.id.replace("finish-", "note-"))
    add_note(project, encode_record("retraction", {"reason": "x"}, [lookalike], finish.event))
    edges = [Edge("measured", f"{end[:-8]}00000000") for end in real.sources("measured")]
    add_note(project, encode_record("eval", real.body, edges, real.event))

    assert project.tracker.run("a").status == "finished"
    assert [row.attempts for row in project.tracker.leaderboard("holdout").rows] == [1]


def test_a_version_is_shown_though_a_definition_is_about_it(project):
    project.write("tasks.jsonl", '"a task"\n')
    spec = GRID | {"name": "filed", "task_suite": [{"file": "tasks.jsonl"}]}
    project.tracker.register_environment(project.write("envs/filed.json", spec))
    assert [row.kind for row in project.tracker.show("filed").history] == ["declaration"]
    assert [row.kind for row in project.tracker.history("filed")] == ["declaration"]


def test_an_approval_is_listed_though_it_does_not_cite_its_benchmarks(tmp_path):
    programme = Programme.start(tmp_path / "project")
    granted = programme.grant().id
    grant = programme.tracker.read(lambda view: view.facts.get(granted))
    add_note(programme, encode_record("approval", grant.body, [], grant.event))
    assert programme.text("approval", "list").count("holdout@1") == 2


def test_a_spooled_block_with_a_negative_step_is_never_sealed(tmp_path):
    parse, seeds = PARSERS["spool"]
    negative = b'"steps":{"q":"AQ18446744073709551616=="'
    parse(re.sub(rb'"steps":\{"q":"[^"]*"', negative, next(seeds(tmp_path))), tmp_path)
