import json

import pytest

from rltrack.formats.lm_eval import EvalMetric, EvalModel, read_eval_results
from rltrack.records.refusals import BadInput

RESULTS = {
    "results": {
        "suite": {"alias": "suite", " ": " "},
        "sums": {
            "alias": "7",
            "exact_match,strict": 0.25,
            "exact_match_stderr,strict": 0.05,
            "perplexity,none": 9.5,
            "perplexity_stderr,none": "N/A",
        },
    },
    "higher_is_better": {"sums": {"exact_match": True, "perplexity": False}},
    "n-samples": {"sums": {"original": 1000, "effective": 80}},
    "versions": {"sums": 3.0},
    "task_hashes": {"sums": "ab12"},
    "config": {"model": "hf", "model_args": "pretrained=org/tiny,token=dummy", "model_sha": "cd34"},
}


def test_scores_come_with_what_is_needed_to_judge_them(write):
    results = read_eval_results(write("results.json", json.dumps(RESULTS)))
    (task,) = results.tasks

    assert task.metrics == (
        EvalMetric("exact_match,strict", "exact_match", "strict", 0.25, 0.05, "maximize"),
        EvalMetric("perplexity,none", "perplexity", "none", 9.5, None, "minimize"),
    )
    assert (task.samples, task.version, task.task_hash) == (80, "3.0", "ab12")
    assert results.model == EvalModel("org/tiny", "hf", None, "cd34", None)
    assert "dummy" not in repr(results)


def test_early_versions_have_no_filter_or_direction(write):
    path = write("results.json", '{"results": {"quiz": {"acc": 0.5, "acc_stderr": 0.1}}}')

    assert read_eval_results(path).tasks[0].metrics == (
        EvalMetric("acc", "acc", None, 0.5, 0.1, None),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"results": {"sums": {"bypass,none": 999}}}', "no task scores"),
        ('{"doc_id": 0, "acc": 1}\n{"doc_id": 1, "acc": 0}\n', "samples, not scores"),
    ],
)
def test_predictions_are_not_scores(write, text, cause):
    with pytest.raises(BadInput, match=cause):
        read_eval_results(write("results.json", text))


def test_a_group_has_no_direction_where_its_tasks_disagree(write):
    document = {
        "results": {"both": {"score,none": 1}},
        "group_subtasks": {"both": ["a", "b", "c", "both"]},
        "higher_is_better": {name: {"score": name != "b"} for name in "abc"},
    }
    (group,) = read_eval_results(write("results.json", json.dumps(document))).tasks

    assert (group.subtasks, group.metrics[0].direction) == (("a", "b", "c"), None)


def test_groups_cannot_multiply_their_members_without_limit(write):
    names = [f"g{number}" for number in range(500)]
    members = {name: ["shared"] for name in names} | {"shared": [*range(500)]}
    document = {"results": {name: {"acc": 1} for name in names}, "group_subtasks": members}

    with pytest.raises(BadInput, match="more than 200,000 members"):
        read_eval_results(write("results.json", json.dumps(document)))


@pytest.mark.parametrize("text", ["", "[]", '{"results": 3}', '{"results": {"a": {"acc": 0.5'])
def test_a_file_without_whole_results_is_refused(write, text):
    with pytest.raises(BadInput, match=r"results\.json"):
        read_eval_results(write("results.json", text))
