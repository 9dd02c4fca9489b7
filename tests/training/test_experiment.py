import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from ctrbench import UserError, experiment, load
from ctrbench.data.dataset import prepare
from ctrbench.data.rows import Rows
from ctrbench.runs.folder import RunFolder
from ctrbench.training import devices, memory, scoring, setup
from ctrbench.training.distributed import Ranks
from ctrbench.training.probe import probe
from ctrbench.training.warm_start import parent_data


def only_run(parent="outputs"):
    return RunFolder(*Path(parent).iterdir())


def test_a_run_records_what_the_design_promises(command, log):
    done = command(*log, "trainer.epochs=2", "model.hidden_dim_list=[8]")
    folder = only_run()
    result = json.loads((folder.path / "result.json").read_text())
    assert (done.status, result["status"], result["error"]) == (0, "done", None)
    assert f"{result['metrics']['test']['auc']:.4f}" in done.out
    assert {"format", "model", "data", "seed", "parameters", "best_epoch"} <= set(result)
    assert {"resumed_from_step", "peak_memory_mb", "versions", "hardware"} <= set(result)
    assert set(result["timing"]) == {"prepare_s", "train_s", "train_rows_per_s"}
    assert result["timing"]["train_rows_per_s"] * result["timing"]["train_s"] == pytest.approx(2050)
    best = min(entry["valid_logloss"] for entry in folder.history)
    assert result["metrics"]["valid"]["logloss"] == pytest.approx(best)
    assert None not in (folder.config["trainer"][key] for key in ("batch_size", "average"))
    assert not folder.checkpoint.exists()


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_real_criteo_scores_are_calibrated_and_match_scikit_learn(command, real_data, model):
    files = {"path": "train", "valid_path": "valid", "test_path": "test"}
    command(f"model={model}", *(f"data.{k}={real_data}/criteo/{f}.txt" for k, f in files.items()))
    found, saved = only_run().result["metrics"]["test"], only_run().predictions("test")
    assert found["calibration"] == pytest.approx(1, abs=0.05)
    assert found["auc"] == pytest.approx(roc_auc_score(saved["label"], saved["probability"]))
    assert found["logloss"] == pytest.approx(log_loss(saved["label"], saved["probability"]))


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("trainer.batch_size=0", "trainer.batch_size is 0; use 1 or more"),
        ("optimizer.lr=-1", "optimizer.lr is -1"),
        ("optimizer.lr=nan", "optimizer.lr is nan"),
        ("model.embed_dim=0", "model.embed_dim is 0"),
        ("model.dropout=1", "model.dropout is 1"),
        ("trainer.precision=tf32", "only GPUs have"),
        ("trainer.monitor=group_auc", "set data.group"),
        ("device=cuda:99", "device is cuda:99"),
        ("device=tpu", "auto, cpu, cuda or cuda:N"),
        ("seed=-1", "seed is -1"),
        ("model.embed_dim=1000000000", "training needs"),
    ],
)
def test_an_impossible_setting_is_refused_and_leaves_no_run(command, log, word, cause):
    done = command(*(w for w in log if w.split("=")[0] != word.split("=")[0]), word)
    assert done.status == 2 and cause in done.err and "Traceback" not in done.err
    assert not Path("outputs").exists()


def test_bf16_is_refused_where_it_would_be_emulated(monkeypatch):
    monkeypatch.setattr(devices, "has_bf16", lambda device: False)
    with pytest.raises(UserError, match="slower"):
        devices.check_precision("bf16", torch.device("cpu"))


def test_an_ffm_too_large_for_the_limit_is_refused_before_allocation(settings_for):
    fields = {f"f{f}": {"vocab_size": 6446 + 9 * (f == 0)} for f in range(86)}
    words = "model.embed_dim=50", "optimizer=adam", "trainer.average=0"
    settings = setup.resolved(settings_for(*words, model="ffm"), prepare(settings_for().data))
    needs = memory.needs(settings, fields, probe(settings.model, fields, has_values=False), 100)
    with pytest.raises(UserError, match=r"9\.4 GB of weights, 18\.9 GB of optimizer.*embed_dim"):
        memory.check_fits(needs, 8, torch.device("cpu"))


def test_sampled_negatives_are_corrected_to_the_true_rate(command, tmp_path):
    random = np.random.default_rng(0)
    site = random.integers(4, size=60_000)
    rows = {"site": [f"s{s}" for s in site], "click": random.random(len(site)) < 0.008 * (site + 1)}
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    command(
        "model=lr", "data=table", "data.path=log.csv", "data.label=click", "data.negative_rate=0.1"
    )
    folder = only_run()
    assert folder.result["train_rows"] < 7000 and folder.result["metrics"]["test"]["rows"] == 6000
    assert folder.predictions("test")["probability"].mean() == pytest.approx(0.02, abs=0.003)
    assert load(folder.path).predict(pd.DataFrame(rows)).mean() == pytest.approx(0.02, abs=0.003)


def test_row_weights_reach_the_loss(command):
    clicks = np.arange(4000) % 2
    rows = {
        "site": np.where(np.arange(4000) % 4 < 2, "a", "b"),
        "click": clicks,
        "w": 1 + 2 * clicks,
    }
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    command("model=lr", "data=table", "data.path=log.csv", "data.label=click", "data.weight=w")
    assert only_run().predictions("test")["probability"].mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_a_warm_start_scores_as_its_parent_until_the_first_step(settings_for, tmp_path, model):
    first = settings_for(model=model)
    parent = experiment.run(first, tmp_path / "first")
    today = pd.read_csv(first.data.path).sample(frac=1, random_state=0)
    today.loc[today.index[:300], "ad"] = "new"
    today.to_csv(tmp_path / "today.csv", index=False)
    words = f"init_from={parent.path}", f"data.path={tmp_path / 'today.csv'}"
    settings = settings_for(*words, model=model)

    dataset = prepare(settings.data, parent_data(parent))
    trainer = setup.new_trainer(setup.resolved(settings, dataset), dataset, Ranks())
    logits = scoring.logits(trainer.model, Rows(*dataset.encoder.transform(today)))
    np.testing.assert_allclose(
        1 / (1 + np.exp(-logits)), load(parent.path).predict(today), atol=1e-6
    )

    child = experiment.run(settings, tmp_path / "second")
    sizes = [load(run.path).encoder.feature_dict["ad"]["vocab_size"] for run in (parent, child)]
    assert (sizes[1] - sizes[0], child.result["init_from"]) == (1, str(parent.path))
    settings.model["embed_dim"] += 1
    with pytest.raises(UserError, match=r"model\.embed_dim"):
        experiment.run(settings, tmp_path / "third")


def test_tensorboard_reads_the_history_back(settings_for, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = experiment.run(settings_for("trainer.tensorboard=true", model="lr"), tmp_path)
    events = EventAccumulator(str(folder.path / "tensorboard")).Reload().Scalars("valid/auc")
    assert [event.step for event in events] == [entry["step"] for entry in folder.history]
    assert [e.value for e in events] == pytest.approx([e["valid_auc"] for e in folder.history])


OWN_MODEL = Path(__file__).parents[2] / "docs" / "example"


def test_the_manuals_own_model_plugs_in(command, log, monkeypatch):
    shutil.copytree(OWN_MODEL, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(".")
    assert command(*log, "model=fwfm", "model.embed_dim=3").status == 0
    assert only_run().result["metrics"]["valid"]["ne"] < 0.95
    assert "embed_dim" in command(*log, "model=fwfm", "model.embed_dim=wide").err
