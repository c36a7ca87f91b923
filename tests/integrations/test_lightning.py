import pytest

pytestmark = pytest.mark.heavy

AFTERWARDS = """
import json, pickle

print(json.dumps(trainer.callback_metrics["loss"].item()), file=open("loss.json", "w"))
Critic.test_step = lambda self, states: self.log("test_loss", 0.25)
trainer.test(trainer.lightning_module, torch.utils.data.DataLoader(torch.rand(4, 4)))

for name, critic, restored in [
    ("tuned", trainer.lightning_module, None),
    ("restored", Critic(), trainer.checkpoint_callback.best_model_path),
]:
    logger = RLTrackLogger(name, env="grid")
    lightning.Trainer(max_epochs=3, log_every_n_steps=1, logger=logger).fit(
        critic, torch.utils.data.DataLoader(torch.rand(1, 4)), ckpt_path=restored
    )

logger = pickle.loads(pickle.dumps(RLTrackLogger("broken", env="grid")))  # As ddp_spawn does.
Critic.on_train_epoch_end = lambda self: 1 / 0
try:
    lightning.Trainer(max_epochs=1, log_every_n_steps=1, logger=logger).fit(
        Critic(), torch.utils.data.DataLoader(torch.rand(2, 4))
    )
except ZeroDivisionError:
    pass
"""


def test_a_fit_a_test_and_a_failure_are_recorded(project, script, example):
    script(example("Lightning"), AFTERWARDS)
    run, broken = project.tracker.run("critic"), project.tracker.run("broken")

    assert (run.status, run.seed, run.config) == ("finished", 0, {"lr": 0.1})
    assert list(project.tracker.series("critic", "loss").steps) == list(range(8))
    assert run.metrics["loss"].last == float((project.root / "loss.json").read_text())
    assert run.metrics["test_loss"].last == 0.25
    saved = {each.step: each.id for each in run.checkpoints}
    bases = [project.tracker.run(name).base for name in ("tuned", "restored", "broken")]

    assert saved.keys() == {4, 8, None}
    assert bases == [saved[None], saved[8], None]
    assert (broken.status, broken.metrics["loss"].count) == ("failed", 2)
