"""Nothing that a user types is accepted and then ignored."""

from pathlib import Path

import pytest
import yaml

from ctrbench.runs.folder import RunFolder


@pytest.mark.parametrize(
    "line",
    [
        "evaluate RUN rows.csv --by site --by=ad",
        "predict RUN rows.csv --out a.csv --out b.csv",
        "compare --metric auc --metric logloss",
        "inspect --save a --save b",
        "-cn a --config-name b",
    ],
)
def test_an_option_of_one_value_cannot_be_given_twice(command, line):
    result = command(*line.split())
    assert result.status == 2 and "is given twice" in result.err


@pytest.mark.parametrize(
    "line",
    [
        "model.use_dnn=false model.dropout=0.1",
        "model.use_dnn=false model.batch_norm=true",
        "model.use_dnn=false model.hidden_dim_list=[8]",
        "model.cin_depth=1 model.cin_split_half=true",
        "model.use_lr=false optimizer.linear_lr=0.1",
        "model=dnn optimizer.linear_decay=0.1",
        "model=lr optimizer.linear_lr=0.1 optimizer.table_lr=0.2",
        "trainer.patience=1 trainer.lr_decay=0.5",
        "model=ffm trainer.precision=bf16",
        "model=fm trainer.precision=bf16",
        "-m model.use_dnn=false model.dropout=0,0.1",
        "-m model=lr,ffm trainer.precision=bf16",
        "inspect model.use_dnn=false model.dropout=0.1",
    ],
)
def test_a_setting_without_effect_is_refused(command, line, monkeypatch):
    monkeypatch.setattr("ctrbench.training.devices.has_bf16", lambda device: True)
    result = command(*line.split())
    assert result.status == 2
    assert f"{line.split()[-1].partition('=')[0]} has no effect" in result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "line",
    [
        "model.use_dnn=false",  # its YAML has a dropout
        "model.use_dnn=false model.dropout=0",
        "experiment=bars_xdeepfm_criteo_x1 model.use_dnn=false",
        "model=ffm trainer.precision=float32",
        "model=dnn trainer.precision=bf16",
        "model=fm optimizer.linear_lr=0.1 optimizer.table_lr=0.2",
        "model=lr optimizer.table_lr=0.2",
    ],
)
def test_defaults_and_settings_with_an_effect_are_not(command, line):
    result = command(*line.split(), "--cfg", "job")
    assert result.status == 0, result.err


def test_a_users_own_model_is_judged_by_what_it_does(command, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "training")
    Path("conf/model").mkdir(parents=True)

    def status(cls, word):
        Path("conf/model/own.yaml").write_text(f"name: own\n_target_: own_models.{cls}")
        return command("model=own", word, "--cfg", "job").status

    assert status("CopyOfFFM", "trainer.precision=bf16") == 2
    assert status("CopyOfFM", "trainer.precision=bf16") == 0  # its pairs are a matrix product
    assert status("SiteOnly", "optimizer.linear_lr=0.1") == 0  # it needs its real fields


def test_a_sweep_gives_a_setting_only_to_the_jobs_that_it_affects(command, quick):
    result = command("-m", *quick, "model.use_dnn=true,false", "model.dropout=0.1,0.3")
    assert result.status == 0 and "3 done" in result.out
    typed = [RunFolder(file.parent).result["overrides"] for file in Path().rglob("result.json")]
    found = {(each["model.use_dnn"], each.get("model.dropout")) for each in typed}
    assert found == {(True, 0.1), (True, 0.3), (False, None)}

    result = command("-m", *quick, "model.use_dnn=true,false", "model.dropout=0.1", "outputs=one")
    assert "2 done" in result.out and "dropout" not in result.out

    shown = command("-m", "model=ffm,dnn", "trainer.precision=bf16", "--cfg", "job").out
    assert [job["trainer"]["precision"] for job in yaml.safe_load_all(shown)] == ["float32", "bf16"]


def test_a_recorded_run_with_an_unused_setting_resumes(command, quick):
    command(*quick, "model.use_dnn=false")
    folder = RunFolder(next(Path("outputs").iterdir()))
    folder.update(status="interrupted", overrides={"model.use_dnn": False, "model.dropout": 0.2})
    assert command("resume", folder.path).status == 0
    assert RunFolder(folder.path).result["status"] == "done"
