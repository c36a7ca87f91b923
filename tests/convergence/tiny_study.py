"""A study whose right answers are plain: a policy's quality is the sum of the files in gains/."""

ITERATIONS, TIMEOUT, WALL_SECONDS = 3, 600, 2700  # Four lost jobs leave no time for another.
QUERY_CAPS = {"scale": 2, "confirm": 1, "public": 1}
SEEDS = [1, 2]
# A checkpoint is a line: its quality, seed and steps, and the candidate that it was trained for.
TRAINER = """
quality=0
for file in gains/*; do read gain <"$file"; quality=$((quality + gain)); done
echo "{\\"step\\": $2, \\"return\\": 1}" >>"$RLTRACK_METRICS"
echo "$quality $1 $2" $(ls gains) | tee policy.txt >>"$WITNESS/trained"
"""
JUDGE = """
import hashlib, json, os, sys

request, policy = json.load(sys.stdin), open(sys.argv[1], "rb").read()
digest, quality = hashlib.sha256(policy).hexdigest(), int(policy.split()[0])
with open(os.environ["WITNESS"] + "/judged", "a") as log:
    print(request["worlds_per_bank"], request["banks"][0], digest, os.getcwd(), file=log)
reply = {"protocol": "sum", "device": "cpu", "truncated": 0, "artifact_sha256": digest}
reply["evaluator_commit"] = os.popen("git rev-parse HEAD").read().strip()
reply["worlds_per_bank"] = request["worlds_per_bank"]
reply["bank_means"], reply["means"] = {"quality": [quality] * 3}, {"quality": quality}
print(json.dumps(reply))
"""
FILES = {"train.sh": TRAINER, "judge.py": JUDGE, "gains/baseline": "10\n"}


def contract(commit, commitments, *, factor, parallel, mode):
    """The sealed rungs judge the search's own checkpoints, so that they need no training."""
    rung = {"steps": 8, "seeds": SEEDS, "worlds": 1, "timeout": TIMEOUT}
    sealed = [rung | {"name": name, "commitment": each} for name, each in commitments.items()]
    hours = {"gpu_hours": 0, "wall_clock_hours": WALL_SECONDS / 3600}
    return {
        "mode": mode,
        "retention": "delete_rejected",
        "task": {"description": "Add up.", "env": "envs/grid.json"},
        "primary_metric": {
            "formula": f"{factor} * quality",
            "direction": "maximize",
            "min_gain": 1,
        },
        "guardrails": [],
        "scope": {"allowed": {"algorithm": {"gains": "any"}}},
        "budget": hours | {"iterations": ITERATIONS, "parallel": parallel},
        "hardware": {"judge_device": "cpu", "judge_model": "cpu"},
        "baseline": {
            "command": ["sh", "train.sh", "{seed}", "{steps}"],
            "commit": commit,
            "checkpoint": "policy.txt",
            "banks": [101, 102, 103],
            "public_banks": [201, 202, 203],
            "rungs": [rung | {"name": "replicate"}, *sealed],
            "judge": {
                "protocol": "sum",
                "metrics": ["quality"],
                "score": ["python3", "-S", "judge.py", "{artifact}"],
                "files": ["judge.py"],
            },
        },
    }
