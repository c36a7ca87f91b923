"""The contract file that a new study starts with."""

TEMPLATE = """\
# Fill in each section, then run `rltrack study plan`. Any later edit voids the approval.
mode: supervised      # autonomous: candidates launch without an approval each
retention: keep_all   # or delete_rejected

# goal: What you want, in your own words.
# commands: {train: python train.py}   # Yours, word for word. They are never run.
# task: {description: What the agent must do., env: envs/task.json, robotics: false}
# primary_metric: {formula: success, direction: maximize, min_gain: 0.05}
# guardrails:
#   - {metric: falls, max_rise: 0.05, safety: true}
# scope:
#   allowed:
#     reward_parameters: {config.json: {reward.progress: [0, 1]}}
#     reward_code: {rewards.py: any}
#   forbidden: []
# budget: {gpu_hours: 0, wall_clock_hours: 8, iterations: 10, parallel: 1}
# hardware: {train_gpus: [], judge_device: cpu, judge_model: cpu}
# baseline:
#   command: [python, train.py, --seed, "{seed}", --steps, "{steps}"]
#   checkpoint: policy.json
#   banks: [101, 102, 103]
#   rungs:
#     - {name: screen, steps: 100000, seeds: [11], worlds: 256, timeout: 600}
#     - {name: replicate, steps: 100000, seeds: [11, 29, 47], worlds: 256, timeout: 600}
#   judge:
#     protocol: "1"
#     metrics: [success, falls]
#     score: [python, evaluate.py, "{artifact}"]
#     files: [evaluate.py]
"""
