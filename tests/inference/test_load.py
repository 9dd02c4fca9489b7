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


class Rewritten(ctrbench.FFM):
    def forward(self, ids, values=None):
        return super().forward(ids, values) / 3 * 3


class Doubled(ctrbench.FFM):
    def forward(self, ids, values=None):
        return 2 * super().forward(ids, values)


@pytest.fixture
def copy(command, run, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return RunFolder(shutil.copytree(run, "copy"))


def change_model(folder, **settings):
    """In both places, as in a folder that was made so."""
    config = folder.config | {"model": folder.config["model"] | settings}
    folder.write_config(config)
    folder.update(settings=config)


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
    expected = ctrbench.load(run).logits(clicks)
    Path("own_child.py").write_text("import ctrbench\nclass Child(ctrbench.FFM): pass")
    change_model(copy, name="child", _target_="own_child.Child")
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/child.yaml").write_text(yaml.dump(copy.config["model"]))
    assert type(ctrbench.load(copy.path).module).__name__ == "Child"
    assert ctrbench.load(run, Rewritten).logits(clicks) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ctrbench.UserError, match="no longer gives its recorded scores"):
        ctrbench.load(run, Doubled)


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
        (lambda run: run.write_config({}), "config.yaml has changed"),
        (lambda run: (run.path / "vocabularies.arrow").write_bytes(b"x"), "damaged"),
    ],
)
def test_a_folder_that_cannot_be_used_gets_one_message(command, copy, test_file, damage, message):
    damage(copy)
    result = command("evaluate", copy.path, test_file)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
