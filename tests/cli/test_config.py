import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ctrbench.config import PACKAGED
from ctrbench.config.compose import Configs
from ctrbench.config.overrides import quote

OWN_MODEL = """
from typing import Literal
from torch import nn
from ctrbench import FFM

class Mine(nn.Module):
    def __init__(self, feature_dict, width: int, mode: Literal["a", "b"] = "a",
                 sizes: tuple[int, ...] = (2, 3), rate=0.5):
        super().__init__()

class Wider(FFM):
    def __init__(self, feature_dict, extra: int = 1, **kwargs):
        super().__init__(feature_dict, **kwargs)
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


@pytest.fixture
def settings(command):
    def composed(*words):
        result = command("--cfg", "job", *words)
        assert result.status == 0, result.err
        return yaml.safe_load(result.out)

    return composed


@pytest.fixture
def refusal(command):
    def message(*words):
        result = command(*words)
        assert (result.status, result.out) == (2, "")
        assert not Path("outputs").exists()
        return result.err

    return message


@pytest.fixture(scope="module")
def packaged():
    return Configs(None)


@pytest.mark.parametrize("group", ["data", "model", "optimizer", "trainer"])
def test_every_packaged_config_is_well_typed(packaged, group):
    assert packaged.options(group)
    for name in packaged.options(group):
        settings = packaged.job([f"{group}={name}"]).settings.plain()
        assert settings[group].get("name", name) == name


def test_a_setting_that_no_yaml_lists_needs_no_plus(settings):
    found = settings("data.min_count=3", "+trainer.epochs=2", "optimizer.lr=1", "seed=0")
    assert (found["data"]["min_count"], found["trainer"]["epochs"], found["seed"]) == (3, 2, 0)
    assert repr(found["optimizer"]["lr"]) == "1.0"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.embed_dims=4", "did you mean model.embed_dim?"),
        ("model.h_size_list=[4]", "did you mean model.H_size_list?"),
        ("+trainer.epoch=4", "did you mean trainer.epochs?"),
        ("lr=0.1", "did you mean optimizer.lr?"),
        ("sed=1", "did you mean seed?"),
        ("model=xdepfm", "did you mean xdeepfm?"),
        ("compar", "did you mean compare?"),
        ("model=fm model.cin_depth=2", "model.cin_depth is not a setting of fm"),
        ("model.embed_dim=4.5", "model.embed_dim is 4.5; use a whole number"),
        ("model.embed_dim=true", "use a whole number"),
        ("model.use_dnn=2", "use true or false"),
        ("model.H_size_list=16", "use a list"),
        ("model.H_size_list=[16,x]", "model.H_size_list[1] is 'x'"),
        ("optimizer.lr=nan", "use a finite number"),
        ("model.cin_depth=0", "model.cin_depth is 0; use 1 or more"),
        ("model.cin_depth=2 model.H_size_list=[4]", "give one"),
        ("seed=1,2", "add -m"),
        ("data.path=a,b.csv", "\"data.path='a,b.csv'\""),
        ("data.ignore=a,b", "'data.ignore=[a,b]'"),
        ("seed.x=1", "seed has no parts"),
        ("seed=${nothing}", "seed: "),
        ("model.H_size_list=[4", "cannot read"),
        ("model=ffm ffm", "key=value"),
        ("hydra.run.dir=here", "outputs=FOLDER"),
        ("hydra/launcher=joblib", "add -m"),
        ("--model ffm", "model=ffm seed=2 (see ctrbench --help)"),
        ("train model=ffm", "give only settings"),
        ("data=logs/clicks.csv", "data=table data.path=logs/clicks.csv data.label="),
    ],
)
def test_a_mistake_is_one_line_with_its_fix(refusal, words, message):
    error = refusal(*words.split())
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("model.cin_depth=3", [8, 8, 8]),
        ("model.cin_width=5", [5, 5]),
        ("model.cin_depth=1 model.cin_width=5", [5]),
        ("model.cin_width=${model.embed_dim} model.embed_dim=7", [7, 7]),
    ],
)
def test_cin_depth_and_width_take_the_missing_dimension_from_the_list(settings, words, sizes):
    write("conf/experiment/e.yaml", "# @package _global_\nmodel: {H_size_list: [8, 4]}")
    model = settings("experiment=e", *words.split())["model"]
    assert model["H_size_list"] == sizes
    assert not {"cin_depth", "cin_width"} & model.keys()


def test_the_command_line_wins_over_an_experiment_and_that_over_the_groups(settings):
    write(
        "conf/experiment/e.yaml",
        "# @package _global_\ndefaults:\n  - override /optimizer: sgd\n"
        "seed: 5\nmodel: {cin_depth: 4, embed_dim: 3}",
    )
    found = settings("experiment=e", "model.H_size_list=[9]", "seed=6")
    assert (found["optimizer"]["name"], found["seed"]) == ("sgd", 6)
    assert (found["model"]["H_size_list"], found["model"]["embed_dim"]) == ([9], 3)


@pytest.mark.parametrize(
    "text",
    [
        *["클릭.csv", "a=b.csv", ">50K", "+1", "007", "1.50", "True", "my file (1).csv", ","],
        *["day_[0-9].csv", "[ab].csv", "${HOME}", "${a b", "it's", "C:\\new\\${x}\\", "{a:b}"],
    ],
)
def test_text_needs_no_quotes_and_stays_as_typed(packaged, text):
    data = packaged.job([f"data.path={text}", f"data.positive={text}"]).settings.data
    assert data.path == data.positive == text


@given(st.lists(st.text("a1 ,.[]${}\\'\"=한", min_size=1, max_size=6), max_size=3))
def test_any_quoted_names_come_back_unchanged(packaged, names):
    assert (
        packaged.job([f"data.ignore=[{','.join(map(quote, names))}]"]).settings.data.ignore == names
    )


def test_names_in_a_list_stay_text(packaged):
    names = packaged.job(["data.ignore=[007, unit price,1e3,null,나이,${x}]"]).settings.data.ignore
    assert names == ["007", "unit price", "1e3", "null", "나이", "${x}"]


def test_own_data_config_wins_and_keeps_its_text(settings):
    write(
        "conf/data/criteo.yaml",
        "\ufeffpath: ${a b}.csv\npositive: yes\nmin_count: 4\ninfer: false\nweight: null\n"
        "categorical: [no, 007, 1e3, null, '${seed}']\n",
    )
    data = settings()["data"]
    assert data["categorical"] == ["no", "007", "1e3", "null", "${seed}"]
    assert (data["path"], data["positive"]) == ("${a b}.csv", "yes")
    assert (data["min_count"], data["infer"], data["weight"]) == (4, False, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label: [a", "mine.yaml is not valid YAML"),
        ("- a", "setting: value"),
        ("lable: a", "did you mean data.label?"),
        ("path: ???", "data.path is not set"),
    ],
)
def test_a_broken_own_config_is_explained(refusal, text, message):
    write("conf/data/mine.yaml", text)
    assert message in refusal("data=mine")


@pytest.mark.parametrize("text", ["db: mysql", "defaults: [_self_, {model: ffm}]"])
def test_another_projects_config_is_named_and_a_copy_of_ours_wins(settings, refusal, text):
    write("conf/config.yaml", text)
    assert "config.yaml replaces ctrbench's own" in refusal("model=ffm")
    write("conf/config.yaml", (PACKAGED / "config.yaml").read_text() + "seed: 7")
    assert settings()["seed"] == 7


def test_hydras_own_folders_are_refused_in_a_file_too(refusal):
    write("conf/experiment/mine.yaml", "# @package _global_\nhydra: {run: {dir: elsewhere}}")
    assert "hydra.run in" in refusal("experiment=mine")


def test_own_model_is_typed_from_its_constructor(settings, refusal, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("typed_models.py", OWN_MODEL)
    write("conf/model/mine.yaml", "name: mine\n_target_: typed_models.Mine")
    write("conf/model/wider.yaml", "name: wider\n_target_: typed_models.Wider\nembed_dim: 2")
    model = settings("model=mine", "model.width=4", "model.rate=1")["model"]
    assert [model[key] for key in ("width", "mode", "sizes", "rate")] == [4, "a", [2, 3], 1.0]
    assert "model.width has no default" in refusal("model=mine")
    assert "use one of a, b" in refusal("model=mine", "model.width=4", "model.mode=c")
    assert settings("model=wider", "model.embed_dim=3")["model"]["embed_dim"] == 3
    assert "did you mean model.embed_dim?" in refusal("model=wider", "model.embed_dims=3")


def test_paths_take_interpolations_and_column_names_do_not(settings, refusal, monkeypatch):
    monkeypatch.setenv("LOGS", "/logs/${x}")
    write("conf/data/mine.yaml", "name: mine\npath: ${oc.env:LOGS}/a.csv\nlabel: ${oc.env:LOGS}")
    data = settings(
        "data=mine",
        "data.valid_path=${oc.env:UNSET,/else}/${data.name}.csv",
        "data.test_path=${hydra:runtime.cwd}/${b}.csv",
        "data.min_count=${oc.env:UNSET,3}",
    )["data"]
    assert (data["path"], data["label"]) == ("/logs/${x}/a.csv", "${oc.env:LOGS}")
    assert (data["valid_path"], data["test_path"]) == ("/else/mine.csv", "./${b}.csv")
    assert data["min_count"] == 3
    assert "data.path: Environment variable 'UNSET' not found" in refusal(
        "data.path=${oc.env:UNSET}"
    )


def test_a_tilde_drops_a_configs_value(settings, refusal):
    found = settings("experiment=bars_ffm_frappe_x1", "~trainer.patience", "~seed", "~data.time")
    assert (found["trainer"]["patience"], found["seed"], found["data"]["time"]) == (None, 1, None)
    assert settings("~model.dropout")["model"]["dropout"] == 0
    assert "check its spelling" in refusal("~trainer.patiense")


def test_another_folder_and_primary_config_can_be_named(settings, refusal):
    write("conf/config.yaml", "db: another project's")
    write("mine/data/shop.yaml", "name: shop\nlabel: 007")
    write("mine/on_ours.yaml", "defaults: [config, {override model: ffm}, _self_]\nseed: 4")
    write("mine/alone.yaml", "defaults: [{data: shop}, _self_]\ndata: {positive: no}")
    assert settings("--config-path", "mine", "data=shop")["data"]["label"] == "007"
    found = settings("-cp", "mine", "--config-name", "on_ours", "optimizer=sgd")
    assert (found["model"]["name"], found["seed"], found["optimizer"]["name"]) == ("ffm", 4, "sgd")
    found = settings("--config-dir", "mine", "-cn", "alone.yaml", "model=lr")
    assert (found["model"]["name"], found["data"]["positive"]) == ("lr", "no")
    assert "names no model" in refusal("-cd", "mine", "-cn", "alone")
    assert "no absent.yaml in mine" in refusal("-cd", "mine", "-cn", "absent")
    assert "elsewhere is not a folder" in refusal("--config-dir", "elsewhere")


def test_a_runs_own_config_repeats_it(command, quick):
    first = command("model=fm", *quick, "outputs=first")
    again = command("--config-dir", *Path("first").iterdir(), "--config-name", "config")
    assert first.out.splitlines()[:5] == again.out.splitlines()[:5]
