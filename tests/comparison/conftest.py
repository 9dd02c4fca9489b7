import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from ctrbench.arrays import probabilities
from ctrbench.runs.folder import RunFolder


@pytest.fixture
def record(tmp_path):
    """Record a run whose logits are the true ones plus `noise`: less is a better model."""

    def record(noise=0.5, seed=1, *, test_noise=None, rows="rows", resolved=None, **overrides):
        overrides = {key.replace("__", "."): value for key, value in overrides.items()}
        config = {
            "data": {"name": "clicks", "path": "/data/clicks.csv"},
            "model": {"name": "xdeepfm", "embed_dim": 8, "H_size_list": [16, 16]},
            "optimizer": {"name": "adam", "lr": 0.001},
            "trainer": {"threads": 2},
            "seed": seed,
        }
        for key, value in (overrides | (resolved or {})).items():
            group, _, name = key.partition(".")
            if name == "cin_depth":
                name, value = "H_size_list", [16] * value
            config[group][name or "name"] = value
        folder = RunFolder.create(tmp_path / "outputs", config)
        metrics = {}
        for index, (split, scale) in enumerate({"valid": noise, "test": test_noise}.items()):
            truth = np.random.default_rng(index).normal(-1, 1.5, 2000)
            labels = np.random.default_rng(index + 2).random(2000) < probabilities(truth)
            errors = np.random.default_rng([seed, int(noise * 1e6)]).normal(size=2000)
            logits = np.float32(truth + (scale or noise) * errors)
            folder.write_predictions(split, labels, logits)
            auc, logloss = roc_auc_score(labels, logits), log_loss(labels, probabilities(logits))
            metrics[split] = {"auc": auc, "logloss": logloss, "rows": 2000}
        folder.write_history(
            [
                {"epoch": epoch, "valid_auc": auc - 0.1 / epoch, "valid_logloss": logloss}
                for epoch in (1, 2, 3)
            ]
        )
        depth = len(config["model"]["H_size_list"])
        folder.update(
            status="done",
            code={"model": "c0de", "ctrbench": "0.2.0+abc", "commit": None, "dirty": None},
            shorthands={"model.H_size_list": {"model.cin_depth": depth, "model.cin_width": 16}},
            overrides=overrides | {"seed": seed},
            fingerprints={"data": "files", "test": rows},
            metrics=metrics,
            parameters=123456,
            best_epoch=3,
            timing={"train_s": 2 / noise},
        )
        return folder

    return record
