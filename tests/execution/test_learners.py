import json

import pytest
from generate import ROOT
from loop_project import Looper
from project import refused

from rltrack.execution.learners.bandit import Bandit
from rltrack.execution.loops.demo import bandit_tasks

TASKS = {"name": "train", **bandit_tasks("t", (1, 0, 1), (-1, 1, 0))}


def request(tmp_path, **fields):
    given = {"attempt": 1, "seed": 0, "config": {}, "environment": TASKS, "weights": None}
    return given | {"data": None, "output": str(tmp_path), "max_steps": None, "gpus": 0} | fields


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"seed": 2**32}, "bandit_invalid"),
        ({"attempt": 101}, "bandit_invalid"),
        ({"attempt": 2, "config": {"samples": 50_001}}, "bandit_invalid"),
        ({"config": {"rate": 0}}, "bandit_invalid"),
        ({"config": {"weight": 21}}, "bandit_invalid"),
        ({"config": {"rates": 1}}, "bandit_invalid"),
        ({"environment": TASKS | bandit_tasks("t", (2, 0, 1))}, "bandit_invalid"),
        ({"environment": TASKS | bandit_tasks("t", (1, 0, 2))}, "bandit_invalid"),
        ({"environment": TASKS | {"task_suite": ["t-1"]}}, "bandit_invalid"),
        ({"environment": TASKS | {"examples": TASKS["examples"] * 2}}, "bandit_overlap"),
    ],
)
def test_the_bandit_keeps_to_its_limits(tmp_path, fields, code):
    with refused(code):
        Bandit().collect(request(tmp_path, **fields))


@pytest.mark.heavy
def test_the_torch_learner_takes_continuous_actions_and_only_its_own_batches(tmp_path):
    from rltrack.execution.learners.policy_gradient import PolicyGradient

    spec = {"name": "swing", "task_suite": [{"id": "Pendulum-v1", "seeds": [1, 2]}]}
    learner, weights = PolicyGradient(), tmp_path / "policy.safetensors"
    asked = request(tmp_path, environment=spec, benchmark=spec, config={"steps": 512, "epochs": 1})
    learner.train(asked)
    before, asked["weights"] = weights.read_bytes(), str(weights)
    assert learner.collect(asked | {"max_steps": 100})["steps"] == 96
    asked["data"] = str(tmp_path / "batch.safetensors")
    learner.train(asked)
    assert weights.read_bytes() != before
    assert learner.evaluate(asked)["steps"] == 400
    with pytest.raises(ValueError, match="other weights"):
        learner.train(asked)


@pytest.mark.heavy
def test_the_documented_language_model_trainer_learns(tmp_path, monkeypatch):
    import tokenizers
    import torch
    import transformers

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    looper = Looper.bandit(tmp_path / "project")
    page = (ROOT / "docs/loop.md").read_text(encoding="utf-8")
    looper.write("trainer.py", page.split("```python\n")[1].split("```")[0])
    words = {word: number for number, word in enumerate(["end", "yes", "no", "is", *"abcdefgh"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "end"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    base = looper.root / "base"
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(base)
    torch.manual_seed(0)
    shape = {"n_embd": 16, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(words), **shape))
    model.save_pretrained(base)
    for name, letters in {"train": "abcd", "held": "efgh"}.items():
        rows = [json.dumps({"question": f"{letter} is", "answer": "yes"}) for letter in letters]
        looper.write(f"{name}.jsonl", "\n".join(rows))
    for path, name in {"envs/train": "train", "benchmarks/holdout": "held"}.items():
        looper.edit(f"{path}.json", task_suite=[{"file": f"{name}.jsonl", "field": "question"}])
    looper.edit("benchmarks/proxy.json", task_suite=[{"file": "train.jsonl", "field": "question"}])
    looper.tracker.grant_approval("words", promotions=1, proxy="proxy", held_out="holdout")
    config = {"lr": 0.01, "generate": {"max_new_tokens": 1, "num_return_sequences": 64}}
    fields = {"base": "base", "config": config, "confirmation": None, "cpus": 1}
    status = looper.run(trainer="trainer.py:SelfTaught", approval="words", **fields)
    assert status.promotions == 1, status.message
    assert status.incumbent.held_out_score > 2 * status.attempts[0].held_out_score
