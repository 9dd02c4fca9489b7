import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctrbench
from ctrbench.inference.members import combine
from ctrbench.metrics import metrics
from ctrbench.runs.folder import RunFolder

OTHERWISE = ["data.numeric_encoding=buckets", "data.pooling=sum", "data.min_count=12"]
MINE = """
import ctrbench

class Mine(ctrbench.LR):
    def forward(self, ids, values=None):
        return {} * super().forward(ids, values)
"""


@pytest.fixture
def blend(made, monkeypatch):
    """`ctrbench ensemble` with equal weights, so that every member is in it."""

    def blend(*paths):
        with monkeypatch.context() as patch:
            patch.setattr(
                "ctrbench.ensemble.run.blend_weights",
                lambda _, each, __: np.ones(len(each)) / len(each),
            )
            return made("ensemble", *(getattr(path, "path", path) for path in paths))

    return blend


def logits(run, frame):
    return ctrbench.load(run.path).logits(frame)


def test_an_ensemble_is_the_weighted_sum_of_runs_that_may_then_go(train, made, command, draw):
    for words in (["model=fm"], OTHERWISE, ["model=dnn"], ["optimizer.lr=1e-6"]):
        train(*words)
    run, fresh = made("ensemble", "runs", "--outputs", "blends"), draw(300, seed=2)
    weights = {RunFolder(c["run"]): c["weight"] for c in run.result["ensemble"]["candidates"]}
    members = {member: weight for member, weight in weights.items() if weight}
    assert 1 < len(members) < 4 and run.path.parent == Path("blends")
    assert len(run.config["model"]["members"]) == len(members)
    assert "weight  valid logloss" in run.out and "Left out with weight 0" in run.out
    test = sum(weight * member.predictions("test")["logit"] for member, weight in members.items())
    np.testing.assert_allclose(run.predictions("test")["logit"], test, atol=1e-5)
    seconds = sum(member.result["timing"]["train_s"] for member in members)
    assert run.result["timing"]["train_s"] == pytest.approx(seconds)

    expected = sum(weight * logits(member, fresh) for member, weight in members.items())
    shutil.rmtree("runs")
    np.testing.assert_allclose(logits(run, fresh), expected, atol=1e-5)
    fresh.to_csv("new.csv", index=False)
    assert command("predict", run.path, "new.csv", "--out", "scores.csv").status == 0
    found = json.loads(command("evaluate", run.path, "new.csv", "--format", "json").out)
    assert found["logloss"] == pytest.approx(metrics(fresh.click, expected)["logloss"])
    assert command("compare", "blends", "--html", "page.html").status == 0


def test_fields_are_shared_widened_exported_and_shuffled_as_one(train, blend, command, draw):
    members = [train("model=ffm"), train(*OTHERWISE), train("data.ignore=[tags,price]")]
    run, fresh = blend(*members), draw(50, seed=2)
    fields = ["site", "ad", "user", "price", "tags"]
    assert list(ctrbench.load(run.path).encoder.feature_dict) == [
        *fields,
        "user#2",
        "price#2",
        "tags#2",
    ]
    for rows in (fresh, fresh.assign(tags="k|l|m|k|new")):
        expected = np.mean([logits(member, rows) for member in members], 0)
        np.testing.assert_allclose(logits(run, rows), expected, atol=1e-5)
    in_memory = combine([ctrbench.load(member.path) for member in members], [1 / 3] * 3)
    np.testing.assert_allclose(in_memory.logits(rows), expected, atol=1e-5)

    shutil.rmtree("runs")
    found = json.loads(command("importance", run.path, "--format", "json").out)
    assert sorted(row["field"] for row in found["fields"]) == sorted(fields)
    assert found["fields"][0]["field"] == "site"
    pytest.importorskip("onnxruntime")
    assert command("export", run.path, "--onnx", "model.onnx").status == 0
    exported = ctrbench.Encoder.load("model.onnx.encoder").transform(fresh)
    np.testing.assert_equal(exported, in_memory.encoder.transform(fresh))


def test_fields_that_differ_only_in_their_arrays_stay_apart(train, tmp_path):
    models = [ctrbench.load(run.path) for run in [train()] * 3]
    for model, rate in zip(models, (0.1, 0.2, 0.1), strict=True):
        model.encoder.fields[0].arrays["rates"] = np.array([rate, np.nan])
    combine(models, [1 / 3] * 3).encoder.save(tmp_path / "joined")
    fields = ctrbench.Encoder.load(tmp_path / "joined").fields
    assert {f.name: f.arrays["rates"][0] for f in fields if f.arrays} == {
        "site": 0.1,
        "site#2": 0.2,
    }


def test_runs_of_the_first_format_can_be_members(blend):
    stored = Path(__file__).parents[1] / "inference/stored/format-1"
    members, rows = (
        [RunFolder(stored / name) for name in ("ffm", "xdeepfm")],
        pd.read_csv(stored / "test.csv"),
    )
    expected = np.mean([logits(member, rows) for member in members], 0)
    np.testing.assert_allclose(logits(blend(*members), rows), expected, atol=1e-5)


def test_an_ensemble_of_ensembles_holds_each_member_once(train, blend, clicks):
    first, second = train(), train(*OTHERWISE)
    run = blend(blend(first, second), first)
    assert [member["weight"] for member in run.config["model"]["members"]] == [0.75, 0.25]
    expected = 0.75 * logits(first, clicks) + 0.25 * logits(second, clicks)
    np.testing.assert_allclose(logits(run, clicks), expected, atol=1e-5)


def test_compare_ranks_by_cross_fitted_scores_and_groups_seeds(train, made, command):
    runs = {(m, s): train(f"model={m}", f"seed={s}").path for m in ("lr", "fm") for s in (1, 2)}
    blends = [made("ensemble", runs["lr", seed], runs["fm", seed]) for seed in (1, 2)]
    made("ensemble", runs["fm", 1], runs["fm", 2])
    table = ctrbench.compare("runs", "outputs").query("model == 'ensemble'").set_index("seeds")
    assert sorted(table.index) == [1, 2]
    saved = [run.predictions("valid") for run in blends]
    honest = np.mean([metrics(own["label"], own["logit"])["logloss"] for own in saved])
    assert table.valid_logloss[2] == pytest.approx(honest)
    assert honest > np.mean([run.result["ensemble"]["fitted_valid"]["logloss"] for run in blends])
    shown = command("compare", "runs", "outputs").out
    assert "cross-fitted" in shown and "epochs " not in shown.partition("\n\n")[2].split("\n")[0]


def test_what_cannot_be_blended_or_trained_further_gets_a_message(train, made, command):
    first = train()
    assert "found 1 run to blend" in command("ensemble", "runs").err
    stopped = train("seed=2")
    stopped.update(status="interrupted")
    train("seed=3")
    run = made("ensemble", "runs")
    assert f"Skipping {stopped.path} (interrupted)" in run.err
    other = train("data.test_share=0.2")
    refused = command("ensemble", first.path, other.path)
    assert refused.status == 2
    assert f"200 test rows: {first.path}" in refused.err and str(other.path) in refused.err
    assert "no training to resume" in command("resume", run.path).err
    refused = command("model=lr", f"init_from={run.path}")
    assert refused.status == 2 and "is an ensemble" in refused.err


def test_a_members_class_must_be_known_and_give_its_scores(train, blend, monkeypatch, clicks):
    def write(factor):
        Path("member.py").write_text(MINE.format(factor))
        sys.modules.pop("member", None)

    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(1)
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text("name: mine\n_target_: member.Mine\n")
    run = blend(train("model=mine"), train("model=fm"))
    expected, mine = logits(run, clicks), sys.modules["member"].Mine
    write(2)
    with pytest.raises(ctrbench.UserError, match=r"recorded scores.*source of Mine has changed"):
        ctrbench.load(run.path)
    shutil.rmtree("conf")
    write(1)
    with pytest.raises(ctrbench.UserError, match="which no config here names"):
        ctrbench.load(run.path)
    assert "member" not in sys.modules
    np.testing.assert_equal(ctrbench.load(run.path, mine).logits(clicks), expected)
    del sys.modules["member"]
