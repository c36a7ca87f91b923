import io
import json
import socket
import subprocess
import sys

import pytest
import zstandard
from project import GRID, Project

TOKEN = "ghp_" + "Pl4nted" * 5
PASSWORD = "pl4nted-by-key-alone"
URL = f"https://kim:{PASSWORD}@hub.example/simple"


def every_object(git_dir):
    """With each segment decompressed."""
    command = ["git", "--git-dir", git_dir, "cat-file", "--batch-all-objects", "--batch"]
    stream = io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    while header := stream.readline():
        data = stream.read(int(header.split()[2]) + 1)[:-1]
        if data.startswith(zstandard.FRAME_HEADER):
            reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            data = b"segment " + reader.read()
        yield data


@pytest.mark.heavy
def test_a_planted_secret_is_in_no_object_here_or_published(project, tmp_path, monkeypatch):
    project.git("init", "-q", "--bare", str(remote := tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(remote))
    project.git("config", "rltrack.shareSnapshots", "true")
    project.text("hooks", "install")
    monkeypatch.setenv("HOME", "/home/pl4nted")
    monkeypatch.setenv("HF_TOKEN", PASSWORD)
    monkeypatch.setenv("PIP_INDEX_URL", URL)
    project.write(".env", f"ANYTHING={PASSWORD}\n")
    project.write("envs/grid.json", GRID | {"judge": URL, "api_key": PASSWORD})
    project.write("train.py", f"key = {TOKEN!r}\n")
    config = {"hub_token": PASSWORD, "notes": TOKEN, "eot_token_id": 50256, "index": URL}
    config |= {"out": "/home/pl4nted/runs", "hostname": socket.gethostname()}
    receipt = {"seed_policy": "fixed", "device": f"cpu {TOKEN}", "environment_version": "grid"}
    receipt["library_versions"] = {"simulator": f"git+{URL}"}
    tracker = Project(project.root).tracker

    with (
        pytest.raises(ConnectionError),
        tracker.start_run("run", env="envs/grid.json", config=config, receipt=receipt) as run,
    ):
        run.log({"return": 1.0, f"latency {URL}": 2.0}, step=0, tags={"api_key": PASSWORD})
        run.log_columns({"loss": [1.0]}, steps=[0], tags={"source": TOKEN})
        run.checkpoint(project.write(f"{TOKEN}.pt", "weights"))
        raise ConnectionError(f"cannot reach {URL}")
    tracker.create_run("fed", env="grid")
    event = json.dumps({"step": 0, "metric": "loss", "value": 1, "tags": {"url": URL}})
    project.text("run", "log", "fed", "--key", TOKEN, stdin=event)
    command = [sys.executable, "-c", "", "--hub_token", PASSWORD, f"--hub_token={PASSWORD}"]
    project.installed("run", "exec", "job", "--env", "grid", "--", *command, "--max_new_tokens=77")
    tracker.note("run", f"export WANDB_API_KEY={PASSWORD}")
    tracker.tag("run", TOKEN)
    tracker.rename("fed", f"fed {TOKEN}")
    tracker.retract("run", reason=f"it printed {TOKEN}")
    project.git("push", "origin", "main")

    published = list(every_object(remote))
    for objects in (published, list(every_object(project.root / ".git"))):
        assert [data[:600] for data in objects if b"pl4nted" in data.lower()] == []
    for kept in (
        b"segment ",
        b'"eot_token_id":50256',
        b"--max_new_tokens=77",
        b"key = '[redacted]'",
    ):
        assert any(kept in data for data in published)
    assert tracker.run("run").config["hostname"] in ("[host]", "localhost")


def test_clones_with_their_own_credentials_agree_on_a_version(project, monkeypatch):
    def register(home, password, path="v1"):
        monkeypatch.setenv("HOME", home)
        spec = GRID | {"judge": f"https://kim:{password}@hub.example/{path}", "data": "/nfs/a/x"}
        project.write("envs/grid.json", spec)
        return project.tracker.register_environment("envs/grid.json").id

    first = register("/nfs/a", "mine")

    assert register("/nfs/b", "yours") == first
    assert project.tracker.environment(first).state == "current"
    assert register("/nfs/b", "yours", path="v2") != first
    assert project.tracker.environment(first).state == "stale"
