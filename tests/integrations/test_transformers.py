import json

import pytest
from project import HOLDOUT
from team import holds

pytestmark = pytest.mark.heavy

TINY_MODEL = """
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

words = ["<pad>", "<eos>", "<unk>", "What", "is", "plus", "?", *map(str, range(20))]
tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(
    tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>", unk_token="<unk>"
).save_pretrained("base-model")
sizes = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
config = LlamaConfig(vocab_size=len(words), pad_token_id=0, eos_token_id=1, **sizes)
LlamaForCausalLM(config).save_pretrained("base-model")
"""
AFTERWARDS = """
trainer.evaluate(Dataset.from_json("data/train.jsonl"))

trainer.pop_callback(RLTrackCallback)
trainer.add_callback(RLTrackCallback("more", env="sums"))
trainer.args.max_steps, trainer.args.hub_token = 4, f"hunter{1 + 1}"  # Not in the source.
trainer.train(resume_from_checkpoint=True)

trainer.pop_callback(RLTrackCallback)
trainer.add_callback(RLTrackCallback("trial", env="sums"))
trainer.args.max_steps = 3
trainer._get_output_dir = lambda trial: "out/run-0"  # As in a search, which needs a backend.
trainer.train(trial={})
"""


def questions(field, *numbers):
    return "".join(json.dumps({field: f"What is {n} plus {n + 1}?"}) + "\n" for n in numbers)


def test_grpo_is_recorded_and_a_planted_question_is_caught(project, script, example):
    project.write(
        "rewards.py", "def brevity(completions, **_):\n    return [-len(c) for c in completions]\n"
    )
    project.write("envs/sums.json", example("transformers and TRL", "json"))
    project.write("data/train.jsonl", questions("prompt", 1, 2, 3, 15))
    for name, numbers in {"leaked": (14, 15, 16), "unseen": (17, 18)}.items():
        project.write(f"data/{name}.jsonl", questions("question", *numbers))
        suite = {"file": f"data/{name}.jsonl", "field": "question"}
        project.tracker.register_benchmark(HOLDOUT | {"name": name, "task_suite": suite})
    script(TINY_MODEL, example("transformers and TRL"), AFTERWARDS)
    run, more = project.tracker.run("grpo"), project.tracker.run("more")
    state = json.loads((project.root / "out/checkpoint-3/trainer_state.json").read_text())
    rewards = project.tracker.series("grpo", "reward")

    assert (run.status, run.algorithm, run.config["max_steps"]) == ("finished", "grpo", 3)
    assert list(rewards.steps) == [1, 2, 3]
    assert list(rewards.values) == [entry["reward"] for entry in state["log_history"]]
    assert run.metrics["eval_reward"].last_step == 3
    assert [(saved.name, saved.step) for saved in run.checkpoints] == [("out/checkpoint-3", 3)]
    assert run.base is not None and more.base == run.checkpoints[0].id
    trial = project.tracker.run("trial")
    assert [saved.name for saved in trial.checkpoints] == ["out/run-0/checkpoint-3"]
    assert {saved.id: saved.name for saved in more.checkpoints}[trial.base] == "more (in memory)"
    assert not holds(project, "hunter2")

    def check(benchmark):
        reply = json.loads(project.cli("--json", "contamination", "check", benchmark, "grpo")[1])
        return reply["data"]["verdict"], [each["count"] for each in reply["data"]["findings"]]

    assert check("leaked") == ("contaminated", [1])
    assert check("unseen") == ("clean", [])
