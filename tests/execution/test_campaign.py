"""A whole campaign on the ledge, with real training, from the audit to the report."""

import csv
import json
import shutil
import subprocess
import time

import pytest
from project import RLTRACK, refused
from study_lab import EXECUTE, LEDGE, Lab, terms

# The trainer waits while a file exists, so that the test knows a job is in flight.
HELD = (
    (LEDGE / "train.py")
    .read_text()
    .replace(
        '    with open("config.json")',
        """    import time
    if arguments.seed == 29 and os.path.exists(hold := os.environ.get("HOLD", "")):
        os.rename(hold, hold + ".taken")
        time.sleep(600)
    with open("config.json")""",
    )
)


@pytest.mark.heavy
def test_a_campaign_reaches_every_verdict_and_survives_a_kill(tmp_path, monkeypatch):
    rungs = terms()["baseline"]["rungs"]
    lab = Lab.start(
        tmp_path / "lab", approve=False, files={"train.py": HELD}, baseline__rungs=rungs
    )
    found = {(row["kind"], row["file"]) for row in lab.data("audit", "--dry-run")["findings"]}
    assert {("train", "train.py"), ("evaluate", "evaluate.py"), ("term", "ledge.py")} <= found
    lab.approve()
    for name in ("lenient", "forgetful", "nudge", "shaping", "alive"):
        lab.propose(name)
    checkout = lab.git("status", "--porcelain"), lab.git("rev-parse", "HEAD"), lab.git("branch")

    (hold := tmp_path / "hold").touch()
    monkeypatch.setenv("HOLD", str(hold))
    with subprocess.Popen([RLTRACK, "study", "run", *EXECUTE], cwd=lab.root) as runner:
        while hold.exists():
            assert runner.poll() is None
            time.sleep(0.02)
        runner.kill()
    assert lab.campaign.in_flight
    (lab.root / ".rltrack").rename(tmp_path / "gone")
    shutil.move(lab.root / "studies/night.yaml", tmp_path)
    assert lab.data("study", "next")["candidate"] == "night/baseline"
    done = lab.installed("--json", "study", "run", *EXECUTE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["data"]["stop"] == "out_of_scope"
    shutil.move(tmp_path / "night.yaml", lab.root / "studies")

    rows = {row.name.removeprefix("night/"): row for row in lab.tracker.candidates()}
    assert {name: (row.status, row.cause) for name, row in rows.items()} == {
        "baseline": ("completed", None),
        "shaping": ("accepted", "gain"),
        "alive": ("rejected", "reward_hacking"),
        "nudge": ("inconclusive", "within_noise"),
        "forgetful": ("debug", "training_failed"),
        "lenient": ("refused", "protocol_changed"),
    }
    assert lab.campaign.budget.reserved == {}
    assert lab.campaign.budget.spent["wall_ms"] > 2 * 120_000  # The killed and the crashed job.
    kept = {
        path.parts[-4] for path in lab.root.glob(".rltrack/studies/night/jobs/*/*/*/policy.json")
    }
    assert kept == {"baseline", "nudge", "shaping"}
    assert (
        lab.git("status", "--porcelain"),
        lab.git("rev-parse", "HEAD"),
        lab.git("branch"),
    ) == checkout

    (risk,) = lab.data("study", "reflect", "--candidate", "alive")["risks"]
    assert risk.startswith("reward/alive is 9")
    edit = {"ledge.py": ("(not fell)", "(not fell) / 2")}
    lab.propose("blind", "reward_code", edit)
    with refused("reflection_required"):
        lab.tracker.validate_candidate("blind")
    lab.propose("considered", "reward_code", edit, reflection="No component dominates.")
    lab.tracker.validate_candidate("considered")

    lab.tracker.finish_study("night")
    final = lab.data("study", "run", *EXECUTE)
    assert (final["stop"], final["study"]["finalist"]) == ("finished", "night/shaping")
    assert [(each["banks"], each["score"]) for each in final["study"]["final"]] == [("public", 1)]

    folder = lab.root / "studies/night"
    files = lab.data("study", "report")["files"]
    assert len(files) == 4 + 3 * len(lab.campaign.attempts)
    table = list(csv.DictReader((folder / "results.tsv").read_text().splitlines(), delimiter="\t"))
    statuses = {"smoke", "screen", "replicate", "promote", "discard", "crash", "refused"}
    assert {row["status"] for row in table} == statuses
    assert {row["dev_mean"] for row in table if row["experiment"] == "night/forgetful"} == {""}
    assert {row["effective_steps"] for row in table if row["status"] == "promote"} == {"1984"}
    ledger = map(json.loads, (folder / "ledger.jsonl").read_text().splitlines())
    assert sum(entry["kind"] == "verdict" for entry in ledger) == 4
    assert "## `night/shaping`: accepted" in (folder / "report.md").read_text()
    assert "`python3 train.py  --seed 0`" in (folder / "plan.md").read_text()
    assert "sound" in lab.text("verify")
