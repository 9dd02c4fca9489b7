import logging
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import ctrbench
from ctrbench.runs.folder import RunFolder


class Doubled(ctrbench.FFM):
    def forward(self, ids, values=None):
        return 2 * super().forward(ids, values)


@pytest.fixture
def copy(command, run, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return RunFolder(shutil.copytree(run, "copy"))


def change_model(folder, **settings):
    folder.write_config(folder.config | {"model": folder.config["model"] | settings})


def global_state():
    loggers = (logging.getLogger(), logging.getLogger("ctrbench"))
    return (
        [(logger.level, list(logger.handlers)) for logger in loggers],
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        (Path.cwd(), sorted(Path().iterdir()), torch.get_num_threads(), torch.is_grad_enabled()),
    )


def test_the_python_interface_leaves_the_process_as_it_was(command, run, clicks):
    before = global_state()
    ctrbench.load(run).predict(clicks)
    ctrbench.CTRClassifier("ffm", epochs=1).fit(clicks.drop(columns="click"), clicks.click)
    assert global_state() == before


def test_no_rows_give_no_scores_and_a_list_is_refused(run, clicks):
    model = ctrbench.load(str(run))
    assert model.predict(clicks[:0]).shape == (0,)
    with pytest.raises(ctrbench.UserError, match="DataFrame"):
        model.predict([[1, 2]])


def test_a_class_that_the_folder_names_is_never_imported(command, copy, test_file, monkeypatch):
    for folder in (Path(), copy.path):
        (folder / "trap.py").write_text("raise SystemExit('sprung')")
    change_model(copy, _target_="trap.Model")
    with pytest.raises(ctrbench.UserError, match=r"\./conf/model"):
        ctrbench.load(copy.path)

    # Nor through configs of its own, for someone who has stepped into it.
    (copy.path / "conf/model").mkdir(parents=True)
    (copy.path / "conf/model/ffm.yaml").write_text("name: ffm\n_target_: trap.Model")
    copy.update(status="interrupted")
    monkeypatch.chdir(copy.path)
    assert "no config here names" in command("resume", ".").err


def test_an_own_model_loads_through_a_config_or_as_an_argument(copy, run, clicks):
    expected = 2 * ctrbench.load(run).logits(clicks)
    source = "import ctrbench\nclass Twice(ctrbench.FFM):\n    def forward(self, *rows):\n"
    Path("own_twice.py").write_text(source + "        return 2 * super().forward(*rows)\n")
    change_model(copy, name="twice", _target_="own_twice.Twice")
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/twice.yaml").write_text(yaml.dump(copy.config["model"]))
    assert ctrbench.load(copy.path).logits(clicks) == pytest.approx(expected)
    assert ctrbench.load(run, Doubled).logits(clicks) == pytest.approx(expected)


def test_a_packaged_model_that_has_moved_is_found_by_name(copy):
    change_model(copy, _target_="ctrbench.old_home.FFM")
    assert type(ctrbench.load(copy.path).module) is ctrbench.FFM


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run.update(format=99), "upgrade ctrbench"),
        (lambda run: run.update(status="interrupted"), "resume it first"),
        (lambda run: run.weights.write_bytes(run.weights.read_bytes()[:-4]), "cut short"),
        (lambda run: run.weights.unlink(), "missing"),
        (lambda run: change_model(run, embed_dim=10**9), "config.yaml"),
        (lambda run: change_model(run, embed_dim=1), "does not fit"),
        (lambda run: change_model(run, embed_dim="x"), "whole number"),
        (lambda run: run.write_config({}), "which model"),
        (lambda run: (run.path / "vocabularies.arrow").write_bytes(b"x"), "damaged"),
    ],
)
def test_a_folder_that_cannot_be_used_gets_one_message(command, copy, test_file, damage, message):
    damage(copy)
    result = command("evaluate", copy.path, test_file)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
