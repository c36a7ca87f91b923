import hashlib
import html
import json
import re

import pydot
import pytest
from google.protobuf.json_format import MessageToDict, Parse
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from lineages import Programme
from project import GRID, refused, sha
from prov.model import (
    ProvActivity,
    ProvAgent,
    ProvDerivation,
    ProvDocument,
    ProvEntity,
    ProvGeneration,
    ProvUsage,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydot")

AWKWARD = 'a"]; x -> y [label="<b>&amp;\\N`*#1;\n\x1b%%{init} www.b.c a@b.c é\\'


@pytest.fixture
def promoted(tmp_path):
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    programme.candidate("g1")
    programme.score("g1", 0.62, seed=2**63 + 1)
    programme.tracker.promote("g1", approval="q1")
    return programme


def read_prov(project, *arguments):
    return ProvDocument.deserialize(content=project.text("export", *arguments), format="json")


def one(record, attribute):
    (value,) = record.get_attribute(attribute)
    return value


def states(document):
    nodes = document.get_records((ProvEntity, ProvActivity))
    return {str(node.label): one(node, "rltrack:state") for node in nodes}


def pairs(document, relation):
    def label(end):
        return str(document.get_record(end)[0].label)

    return {tuple(map(label, each.args[:2])) for each in document.get_records(relation)}


def test_the_prov_library_reads_the_export_back(project):
    project.train("ppo", 0.9, seed=2**70, config={"lr": 0.1})
    document = read_prov(project)
    assert pairs(document, ProvUsage) == {("ppo", "grid@1")}
    assert pairs(document, ProvGeneration) == {("ppo.pt", "ppo")}
    score = "holdout 0.9 (ppo)"
    assert pairs(document, ProvDerivation) == {(score, "ppo.pt"), (score, "holdout@1")}
    assert [str(a.label) for a in document.get_records(ProvAgent)] == [
        "Test <test@example.invalid>"
    ]
    (run,) = document.get_records(ProvActivity)
    assert json.loads(one(run, "rltrack:body"))["seed"] == 2**70
    assert one(run, "rltrack:recorded").year >= 2025
    assert [e.value for e in document.get_records(ProvEntity) if e.value] == [{0.9}]
    assert ProvDocument.deserialize(content=document.serialize(), format="json") == document


def test_a_reference_keeps_only_what_is_up_and_downstream(project):
    project.train("a", 0.9)
    project.train("b", 0.8)
    project.write("rewards.py", "changed = True\n")
    assert states(read_prov(project, "a.pt")) == dict.fromkeys(
        ("grid@1", "a", "a.pt", "holdout 0.9 (a)"), "stale"
    ) | {"holdout@1": "current"}


def test_a_lineage_has_its_promotion_and_no_loop(promoted):
    import networkx

    (drawn,) = pydot.graph_from_dot_data(promoted.text("export", "--format", "dot"))
    edges = [(edge.get_source(), edge.get_destination()) for edge in drawn.get_edges()]
    assert networkx.is_directed_acyclic_graph(networkx.DiGraph(edges))
    assert any("generation-" in source and "promotion-" in target for source, target in edges)
    assert ("g1.pt", "g1") in pairs(read_prov(promoted), ProvGeneration)


def test_a_void_generation_is_marked(promoted):
    promoted.tracker.declare_contamination("holdout", "grid")
    assert states(read_prov(promoted))["g1"] == "void"


def test_a_purged_record_is_marked_and_its_text_is_gone(project):
    project.train("secret-name", config={"hidden": "needle"})
    project.tracker.purge("secret-name", reason="leak")
    assert "needle" not in project.text("export")
    assert "missing" in states(read_prov(project)).values()


def test_names_stay_text_in_dot(project):
    project.tracker.create_run(AWKWARD, env="grid")
    (drawn,) = pydot.graph_from_dot_data(project.text("export", AWKWARD, "--format", "dot"))
    assert len(drawn.get_edges()) == 1
    (label,) = [node.get_label() for node in drawn.get_nodes() if "run-" in node.get_name()]
    shown = html.unescape(re.sub(r"\\(.)", r"\1", label.removeprefix('"run\\n')[:-1]))
    assert shown == AWKWARD.replace("\n", r"\n").replace("\x1b", r"\x1b")


def test_names_stay_text_in_mermaid(project):
    project.tracker.create_run(AWKWARD, env="grid")
    _, env, run, edge = project.text("export", AWKWARD, "--format", "mermaid").splitlines()
    assert (env, edge) == ('  n0[["env<br>grid@1"]]', "  n0 -->|trained_on| n1")
    label = re.fullmatch(r'  n1\["run<br>((?:[\w ,=/().-]|#\d+;)*)"\]', run)[1]
    assert "www." not in label
    shown = re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label)
    assert shown == AWKWARD.replace("\n", r"\n").replace("\x1b", r"\x1b")


def test_names_come_back_exactly_from_prov(project):
    project.tracker.create_run(AWKWARD + "\u2028\x85!", env="grid")
    assert AWKWARD + "\u2028\x85!" in states(read_prov(project))


@pytest.mark.parametrize("reference", ["g1", "g1.pt"])
def test_in_toto_accepts_the_statement_and_it_names_the_weights(promoted, reference):
    text = promoted.text("export", reference, "--format", "in-toto")
    message = Parse(text, statement_pb2.Statement())
    Statement.copy_from_pb(message).validate()
    digest = hashlib.sha256((promoted.root / "g1.pt").read_bytes()).hexdigest()
    assert [(each.name, each.digest["sha256"]) for each in message.subject] == [("g1.pt", digest)]
    predicate = MessageToDict(message.predicate)
    assert predicate["figures"]["held_out_score"] == 0.62
    assert {r["seed"] for r in predicate["evidence"]["held_out"]} == {None, str(2**63 + 1)}
    assert [each["name"] for each in predicate["ancestry"]] == ["g0", "g1"]
    assert list(predicate["environments"][0]["files"]) == GRID["sources"]
    assert predicate["approval"]["signed"] is False


def test_only_a_promotion_that_stands_is_attested(promoted):
    def code(*reference, status=4):
        return promoted.error("export", *reference, "-o", "x.intoto.json", status=status)["code"]

    promoted.candidate("g2", parent="g1")
    promoted.tracker.derive_checkpoint(sha(1), sources=["g1.pt"])
    assert code(status=2) == "missing_argument"
    assert [code(each) for each in ("g0", "g2", sha(1))] == ["not_promoted"] * 3
    assert code("grid") == "wrong_item_type"
    promoted.write("rewards.py", "changed = True\n")
    assert code("g1") == "stale_results"
    promoted.git("checkout", "rewards.py")
    promoted.tracker.retract(promoted.tracker.generation("g1").evidence.proxy[0], reason="wrong")
    assert code("g1") == "promotion_void"
    assert not (promoted.root / "x.intoto.json").exists()


def test_the_extension_picks_the_format(project):
    for path, start in {"a.dot": "digraph", "a.MMD": "flowchart", "a.json": "{"}.items():
        assert project.data("export", "-o", path)["records"] == 2
        assert (project.root / path).read_text().startswith(start)


def test_a_bad_format_or_path_is_refused(project):
    assert project.error("export", "-o", "a.png", status=2)["code"] == "invalid_format"
    for path in ("nowhere/a.dot", "envs"):
        error = project.error("export", "--format", "dot", "-o", path, status=2)
        assert error["code"] == "file_write_failed"
    assert project.error("export", "nobody", status=3)["code"] == "not_found"
    with refused("invalid_format"):
        project.tracker.export(format="svg")
