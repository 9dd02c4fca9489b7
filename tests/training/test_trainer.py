import math
from typing import get_args

import numpy as np
import pytest
import torch

from ctrbench import experiment
from ctrbench.config.schema import Rule
from ctrbench.errors import Diverged
from ctrbench.kernels.runtime import torch_operations
from ctrbench.metrics import metrics
from ctrbench.runs.folder import RunFolder
from ctrbench.training import loop
from ctrbench.training.loop import Trainer


def weights(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize("updates", ["sparse", "dense"])
@pytest.mark.parametrize("rule", get_args(Rule))
@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_every_optimizer_learns_with_both_models(trainer_for, model, rule, updates):
    words = f"optimizer={rule}", f"optimizer.table_updates={updates}", "trainer.batch_size=32"
    trainer = trainer_for(*words, "trainer.epochs=4", model=model)
    trainer.fit()
    assert metrics(trainer.valid.labels, trainer.logits(trainer.valid))["auc"] > 0.6


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
@pytest.mark.parametrize("updates", ["sparse", "dense"])
def test_the_gpu_path_trains_to_the_same_weights_on_the_cpu(trainer_for, model, updates):
    words = "optimizer=adagrad", f"optimizer.table_updates={updates}", "trainer.average=0.5"
    words += ("model.dropout=0",) * (model == "xdeepfm")  # the two paths draw other masks
    tuned = trainer_for(*words, model=model)
    tuned.fit()
    with torch_operations():
        plain = trainer_for(*words, model=model)
        plain.fit()
    torch.testing.assert_close(weights(plain.model), weights(tuned.model), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("limit", ["trainer.patience=1", "trainer.epochs=3"])
def test_the_best_weights_are_restored(trainer_for, monkeypatch, limit):
    words = "trainer.epochs=9", "trainer.evals_per_epoch=1", "trainer.monitor=auc", limit
    trainer, aucs, seen = trainer_for(*words), iter([0.70, 0.75, 0.72]), []

    def scripted(*scored):
        seen.append(weights(trainer.model))
        return metrics(*scored) | {"auc": next(aucs)}

    monkeypatch.setattr(loop, "metrics", scripted)
    trainer.fit()
    assert (len(seen), trainer.progress.best_epoch) == (3, 2)
    torch.testing.assert_close(weights(trainer.model), seen[1], rtol=0, atol=0)


def test_each_miss_lowers_the_learning_rate(trainer_for, monkeypatch):
    losses = iter([0.5, 0.6, 0.4, 0.6, 0.6])
    monkeypatch.setattr(loop, "metrics", lambda *_: {"auc": 0.5, "logloss": next(losses)})
    words = "trainer.lr_decay=0.1", "trainer.patience=2", "optimizer.lr=0.01", "trainer.epochs=9"
    trainer = trainer_for(*words)
    trainer.fit()
    rates = [entry["lr"] for entry in trainer.progress.history]
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-3, 1e-4])


@pytest.mark.parametrize(("parts", "steps"), [(1, [11]), (3, [4, 8, 11]), (50, list(range(1, 12)))])
def test_evaluations_are_spread_over_the_epoch(trainer_for, parts, steps):
    words = "trainer.epochs=1", "trainer.batch_size=100", "trainer.patience=99"
    trainer = trainer_for(*words, f"trainer.evals_per_epoch={parts}", model="lr")
    trainer.fit()
    assert [entry["step"] for entry in trainer.progress.history] == steps


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_a_nan_stops_the_run_at_its_step(settings_for, tmp_path, monkeypatch, model):
    step, taken = Trainer.step, []

    def poisoned(trainer, batch):
        taken.append(batch)
        if len(taken) == 5:
            batch.values[0, 0] = math.nan
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", poisoned)
    with pytest.raises(Diverged, match="at step 5"):
        experiment.run(settings_for("trainer.evals_per_epoch=3", model=model), tmp_path)
    folder = RunFolder(*tmp_path.iterdir())
    assert (len(taken), folder.result["status"], len(folder.history)) == (5, "diverged", 1)
    assert folder.checkpoint.exists()


def test_saturated_logits_give_finite_gradients(trainer_for):
    trainer = trainer_for(model="ffm")
    torch.nn.init.constant_(trainer.model.bias, -100)
    assert 10 < trainer.step(next(trainer.loader.batches(0))) < 100
    assert all(weight.isfinite().all() for weight in trainer.model.parameters())


def test_batches_without_a_click_train(trainer_for):
    trainer = trainer_for("trainer.batch_size=4", "trainer.epochs=1", model="ffm")
    trainer.fit()
    assert trainer.progress.history[-1]["valid_auc"] > 0.6


def test_bf16_stays_close_to_float32(trainer_for):
    exact, rounded = (
        trainer_for("model.dropout=0", "optimizer=sgd", f"trainer.precision={name}")
        for name in ("float32", "bf16")
    )
    before = {name: weight.clone() for name, weight in exact.model.state_dict().items()}
    for trainer in (exact, rounded):
        trainer.step(next(trainer.loader.batches(0)))
    for name, start in before.items():
        ours, theirs = (trainer.model.state_dict()[name] - start for trainer in (exact, rounded))
        assert (ours - theirs).norm() <= 0.1 * ours.norm() + 1e-7, name  # bf16 has 8 bits
    assert not np.array_equal(exact.logits(exact.valid), rounded.logits(exact.valid))
