"""What every model must do. A new file in conf/model joins these tests by itself."""

import numpy as np
import pytest
import torch

from ctrbench import experiment
from ctrbench.config.compose import Configs
from ctrbench.config.model import model_class, setting_names
from ctrbench.data.dataset import prepare
from ctrbench.kernels.runtime import torch_operations
from ctrbench.models.build import build_model, shift_bias
from ctrbench.training import checkpoint, scoring

CONFIGS = Configs(None)
MODELS = CONFIGS.options("model")
OTHER_VALUES = {
    "embed_dim": 3,
    "H_size_list": [4, 6, 2],
    "hidden_dim_list": [10, 10],
    "second_dim_list": [30],
    "cin_depth": 1,
    "cin_width": 2,
    "cin_activation": "relu",
    "cin_split_half": True,
    "cin_bias": False,
    "use_lr": False,
    "use_dnn": False,
    "cross_depth": 1,
    "heads": 2,
    "gate_dim": 3,
    "dropout": 0.37,
    "batch_norm": True,
    "init_std": 0.2,
}
MODEL_SETTINGS = [
    (model, key)
    for model in MODELS
    for key in setting_names(model_class(CONFIGS.tree([f"model={model}"])["model"]))
]


@pytest.fixture(scope="module")
def scores(settings_for):
    def trained(*words, model):
        settings = settings_for(
            "trainer.epochs=1", "trainer.evals_per_epoch=1", *words, model=model
        )
        dataset = prepare(settings.data)
        fitted = experiment.train(settings, dataset)
        return scoring.logits(fitted, dataset.test)

    return trained


@pytest.mark.parametrize("model", MODELS)
def test_the_contract(trainer_for, settings_for, tmp_path, model):
    norm = ["model.batch_norm=true"] if (model, "batch_norm") in MODEL_SETTINGS else []
    trainer = trainer_for(*norm, model=model)
    assert len(trainer.loader.rows) % trainer.loader.batch_size == 1  # a last batch of one row
    trainer.fit()
    rows = trainer.valid
    logits = scoring.logits(trainer.model, rows)
    assert logits.shape == (len(rows),) and np.isfinite(logits).all()
    alone = scoring.logits(trainer.model, rows[:1])
    np.testing.assert_allclose(alone, logits[:1], atol=1e-5)
    with torch_operations():
        np.testing.assert_allclose(scoring.logits(trainer.model, rows), logits, atol=1e-5)

    checkpoint.save(tmp_path / "weights", trainer.model.state_dict())
    loaded = build_model(
        settings_for(*norm, model=model).model, prepare(settings_for().data).encoder.feature_dict
    )
    checkpoint.load_into(loaded.state_dict(), tmp_path / "weights")
    shift_bias(loaded, 2.0)
    np.testing.assert_allclose(scoring.logits(loaded, rows), logits + 2, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trains_in_a_users_own_loop(settings_for, model):
    fields = {name: {"kind": "categorical", "vocab_size": 4} for name in "abc"}
    module = build_model(settings_for(model=model).model, fields)
    optimizer, ids = torch.optim.RMSprop(module.parameters(), 0.01), torch.randint(4, (64, 3))
    for _ in range(40):
        optimizer.zero_grad()
        loss = torch.nn.BCEWithLogitsLoss()(module(ids), (ids[:, 0] > 1).float())
        loss.backward()
        optimizer.step()
    assert loss < 0.5
    assert all(not weight.grad.is_sparse for weight in module.parameters())


@pytest.mark.parametrize("model", MODELS)
def test_the_seed_decides_the_predictions(scores, model):
    first, again, other = (scores(f"seed={s}", "trainer.threads=2", model=model) for s in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(("model", "key"), MODEL_SETTINGS)
def test_each_model_setting_changes_the_run(scores, model, key):
    changed = scores(f"model.{key}={OTHER_VALUES[key]}", model=model)
    assert not np.array_equal(changed, scores(model=model))


@pytest.mark.parametrize(
    "word",
    [
        "optimizer=sgd",
        "optimizer.lr=0.3",
        "optimizer.weight_decay=0.5",
        "optimizer.table_rule=adam",
        "optimizer.table_lr=0.3",
        "optimizer.table_decay=0.5",
        "optimizer.table_prior=50",
        "optimizer.table_lr_growth=4",
        "optimizer.linear_lr=0.3",
        "optimizer.linear_decay=0.5",
        "optimizer.table_updates=dense",
        "optimizer.initial_accumulator=1",
        "optimizer.clip_norm=0.01",
        "trainer.epochs=2",
        "trainer.batch_size=64",
        "trainer.average=3",
    ],
)
@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_each_training_setting_changes_the_run(scores, model, word):
    assert not np.array_equal(scores(word, model=model), scores(model=model))
