"""Real logs from public projects, kept outside the repository, against independent readers."""

import json
import math
from pathlib import Path

import pytest

from rltrack.formats.lm_eval import read_eval_results
from rltrack.formats.logs import read_logs

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
if not CORPUS.is_dir():
    pytest.skip("no corpus beside the repository", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "expected.json").read_text())["files"]
LOGS = [name for name, e in EXPECTED.items() if "metrics" in e and "task_hashes" not in e]
CLOCKS = {"timestamp", "_timestamp"}


def column_name(run, metric):
    """What a reader that knows nothing of the format calls the metric."""
    return {
        "wandb-chart": f"{run.name} - {metric}",
        "dvclive": metric.rpartition("/")[2],
        "sb3-evaluations": f"{metric} (mean per row)",
    }.get(run.format, metric)


def summary(points):
    steps, values, _ = zip(*points, strict=True)
    finite = [value for value in values if math.isfinite(value)]
    first, last = (v if math.isfinite(v) else json.dumps(v) for v in (values[0], values[-1]))
    return {
        "count": len(values),
        "non_finite": len(values) - len(finite),
        "first": first,
        "last": last,
        "min": min(finite, default=None),
        "max": max(finite, default=None),
        "first_step": steps[0],
        "last_step": steps[-1],
        "distinct_steps": len(set(steps)),
    }


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_the_expected_values(name):
    found = {}
    for run in read_logs(CORPUS / name):
        for attempt in run.attempts:
            for series in attempt.series:
                found.setdefault(column_name(run, series.metric), []).extend(series.points())
    names = {n for n in EXPECTED[name]["metric_names"] if not n.endswith(("__MIN", "__MAX"))}

    assert set(found) == names - CLOCKS
    for metric, expected in EXPECTED[name]["metrics"].items():
        actual = {key: summary(found[metric])[key] for key in expected}
        assert actual == (pytest.approx(expected, rel=1e-6) if name.endswith(".npz") else expected)


@pytest.mark.parametrize(
    ("folder", "fullest"), [("sb3-ppo", "progress.csv"), ("rllib", "result.json")]
)
def test_a_folder_with_two_formats_counts_once(folder, fullest):
    (run,) = read_logs(CORPUS / folder)

    assert run.digest == read_logs(CORPUS / folder / fullest)[0].digest


def test_evaluation_results_give_the_expected_values():
    ((name, expected),) = [(n, e) for n, e in EXPECTED.items() if "task_hashes" in e]
    tasks = read_eval_results(CORPUS / name).tasks
    found = {}
    for task in tasks:
        for metric in task.metrics:
            found[f"{task.name}/{metric.key}"] = metric.value
            found[f"{task.name}/{metric.name}_stderr,{metric.filter}"] = metric.stderr

    assert sorted(found) == expected["metric_names"]
    assert all(found[key] == metric["last"] for key, metric in expected["metrics"].items())
    assert {task.name: task.task_hash for task in tasks} == expected["task_hashes"]
