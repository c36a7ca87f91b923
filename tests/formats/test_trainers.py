import json
import math
import pickle
import sqlite3
import sys
from contextlib import closing

import numpy as np

from rltrack.formats.logs import read_logs


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_each_monitor_of_a_run_is_a_worker_with_its_own_steps(tmp_path, write):
    header = '#{"t_start": 1700000000.5, "env_id": "Acrobot-v1"}\nr,l,t\r\n'
    write("0.monitor.csv", header + "-9,10,1.0\r\n-4,5,2.0\r\n")
    write("1.monitor.csv", header + "-7,8,1.5\r\n")
    write("Acrobot-v1/config.yml", "!!python/object/apply:collections.OrderedDict\n- - [lr, 1e-4]")
    (run,) = read_logs(tmp_path)
    returns = [series for series in run.attempts[0].series if series.metric == "r"]

    assert [(s.tags, list(s.steps), s.values) for s in returns] == [
        ({"worker": "0"}, [10, 15], [-9, -4]),
        ({"worker": "1"}, [8], [-7]),
    ]
    assert returns[1].wall_clock_ms == [1_700_000_002_000]
    assert (run.environment_id, run.config) == ("Acrobot-v1", {"lr": 0.0001})


def test_evaluations_give_the_mean_over_episodes(tmp_path, points):
    path = tmp_path / "evaluations.npz"
    np.savez(path, timesteps=[5, 10], results=[[1, 2], [3, 5]], successes=[[True, False]] * 2)

    assert points(read_logs(path)[0]) == {
        "results": [(5, 1.5), (10, 4.0)],
        "successes": [(5, 0.5), (10, 0.5)],
    }


def test_a_pickled_array_is_never_loaded(tmp_path, refusal, monkeypatch):
    path = tmp_path / "evaluations.npz"
    np.savez(path, timesteps=[5], results=np.array([{}], dtype=object))
    monkeypatch.delattr(pickle, "load")

    assert refusal(path).code == "invalid_format"


def test_rllibs_new_layout_counts_sampled_steps(tmp_path, write, events, points):
    row = {
        "training_iteration": 1,
        "timestamp": 1700000000,
        "env_runners": {"episode_return_mean": 21.5, "num_env_steps_sampled_lifetime": 4000.0},
        "config": {"env": "CartPole-v1", "lr": 0.1},
    }
    write("result.json", json_lines(row))
    write("events.out.tfevents.1.h", events((1, "ray/tune/env_runners/episode_return_mean", 21.5)))
    (run,) = read_logs(tmp_path)

    assert points(run) == {
        "env_runners/episode_return_mean": [(4000, 21.5)],
        "training_iteration": [(4000, 1)],
    }
    assert (run.format, run.environment_id, run.config["lr"]) == ("rllib", "CartPole-v1", 0.1)


def test_checkpoints_and_events_of_one_trainer_are_one_run(tmp_path, write, events, points):
    history = [{"step": 1, "loss": 0.7}, {"step": 2, "loss": 0.3}, {"step": 2, "eval_loss": 0.4}]
    write("out/checkpoint-1/trainer_state.json", json.dumps({"log_history": history[:1]}))
    write("out/checkpoint-2/trainer_state.json", json.dumps({"log_history": history}))
    write("out/runs/a/events.out.tfevents.1", events((1, "train/loss", 0.7), (2, "eval/loss", 0.4)))
    (run,) = read_logs(tmp_path)

    assert run.name == "out"
    assert points(run) == {"eval_loss": [(2, 0.4)], "loss": [(1, 0.7), (2, 0.3)]}


def test_wandb_media_is_no_metric_and_its_config_is_unwrapped(write, points):
    write("config.yaml", "wandb_version: 1\nlr: {desc: null, value: 0.1}\n")
    rows = {"_step": 0, "r": 1}, {"_step": 1, "clip": {"_type": "video-file", "size": 9}}
    (run,) = read_logs(write("wandb-history.jsonl", json_lines(*rows)))

    assert (points(run), run.config) == ({"r": [(0, 1)]}, {"lr": 0.1})


def test_a_wandb_chart_gives_its_runs_and_only_bounds_that_differ(write, points):
    text = "Step,a - b - r,a - b - r__MIN,c - r,c - r__MIN\n0,1,1,,\n1,2,2,5,4\n"

    assert {run.name: points(run) for run in read_logs(write("chart.csv", text))} == {
        "a - b": {"r": [(0, 1), (1, 2)]},
        "c": {"r": [(1, 5)], "r__MIN": [(1, 4)]},
    }


def test_dvclive_metrics_are_named_by_path(tmp_path, write, points):
    write("live/plots/metrics/eval/loss.tsv", "timestamp\tstep\tloss\n1700000000123\t0\t2.5\n")
    write("live/plots/metrics/train/loss.tsv", "step\tloss\n0\t1.5\n")
    write("live/metrics.json", '{"step": 0, "eval": {"loss": 2.5}}')
    write("live/params.yaml", "lr: 1e-4\n")
    (run,) = read_logs(tmp_path)

    assert points(run) == {"eval/loss": [(0, 2.5)], "train/loss": [(0, 1.5)]}
    assert (run.name, run.config) == ("live", {"lr": 0.0001})
    assert run.attempts[0].series[0].wall_clock_ms == [1_700_000_000_123]


def test_sacred_times_are_utc_and_numpy_values_are_unwrapped(write, points):
    lists = {"steps": [50], "timestamps": ["2024-01-01T00:00:00"], "values": [{"value": 2.5}]}
    write("config.json", '{"env": "gymma", "env_args": {"key": "Foraging-v2"}}')
    (run,) = read_logs(write("metrics.json", json.dumps({"return": lists})))

    assert (points(run), run.environment_id) == ({"return": [(50, 2.5)]}, "Foraging-v2")
    assert run.attempts[0].series[0].wall_clock_ms == [1_704_067_200_000]


def test_both_mlflow_stores_give_the_same_run(tmp_path, write):
    for run_id, stage in ("abc", "active"), ("def", "deleted"):
        folder = f"mlruns/1/{run_id}"
        meta = f"run_id: {run_id}\nrun_name: ppo\nlifecycle_stage: {stage}\nstatus: 5"
        write(f"{folder}/meta.yaml", meta)
        write(f"mlruns/2/{'a' * 32}/artifacts/predictions.csv", "id,x\n1,2\n")
        write(f"{folder}/metrics/train/loss", "10 0.5 0\n11 nan 1\n12 -inf 2\n13 0.")
        write(f"{folder}/params/lr", "0.001")
        write(f"{folder}/params/tag", "007")
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.executescript(f"""
            CREATE TABLE runs (run_uuid, name, lifecycle_stage, start_time, status);
            CREATE TABLE params (key, value, run_uuid);
            CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
            INSERT INTO runs VALUES ('abc', 'ppo', 'active', 1, 'KILLED'),
                ('def', 'x', 'deleted', 2, 'FINISHED');
            INSERT INTO params VALUES ('lr', '0.001', 'abc'), ('tag', '007', 'abc');
            INSERT INTO metrics VALUES ('train/loss', 0, 11, 'abc', 1, 1), ('x', 1, 1, 'def', 0, 0),
                ('train/loss', 0.5, 10, 'abc', 0, 0),
                ('train/loss', {-sys.float_info.max}, 12, 'abc', 2, 0);
        """)
    (from_files,), (from_sql,) = read_logs(tmp_path / "mlruns"), read_logs(tmp_path / "mlflow.db")
    (series,) = from_sql.attempts[0].series

    assert (series.metric, repr(series.values)) == ("train/loss", repr([0.5, math.nan, -math.inf]))
    assert (from_files.digest, from_files.name) == (from_sql.digest, "ppo")
    assert from_files.status == from_sql.status == "stopped"
    assert from_files.config == from_sql.config == {"lr": 0.001, "tag": "007"}
    assert [notice.code for notice in from_files.notices] == ["torn_ending", "file_skipped"]


def test_an_mlflow_run_keeps_a_name_like_a_number_and_its_models_are_no_runs(tmp_path, write):
    write("1/abc/meta.yaml", "run_id: abc\nrun_name: 1e-4\n")
    write("1/abc/tags/mlflow.runName", "1e-4")
    write("1/abc/metrics/acc", "10 0.5 2\n")
    write(f"1/models/m-{'a' * 32}/meta.yaml", "source_run_id: abc\n")
    write(f"1/models/m-{'a' * 32}/metrics/acc", "10 0.5 2 abc\n")

    assert [(run.name, run.notices) for run in read_logs(tmp_path)] == [("1e-4", ())]


def test_episodes_that_a_later_process_appended_to_a_monitor_have_no_time(write):
    text = '#{"t_start": 1700000000}\nr,l,t\n1,10,1.0\n2,10,5.0\n3,10,0.5\n4,10,9.0\n'
    (run,) = read_logs(write("monitor.csv", text))
    series = run.attempts[0].series[0]

    assert list(series.steps) == [10, 20, 30, 40]
    assert series.wall_clock_ms == [1_700_000_001_000, 1_700_000_005_000, None, None]
