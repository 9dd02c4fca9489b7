import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import ctrbench
from ctrbench.runs.folder import RunFolder


def recorded(run):
    return RunFolder(run).result["metrics"]["test"]


@pytest.fixture
def scores(command, run):
    def predicted(rows, *words):
        rows.to_csv("rows.csv", index=False)
        result = command("predict", run, "rows.csv", "--out", "scores.csv", *words)
        assert result.status == 0, result.err
        return pd.read_csv("scores.csv").probability.to_numpy()

    return predicted


@pytest.mark.parametrize("words", [[], ["data.negative_rate=0.5", "data.hash_buckets=50"]])
def test_a_moved_run_without_a_cache_gives_its_recorded_logloss(
    command, train, test_file, clicks, monkeypatch, words
):
    shutil.copytree(train("model=fm", "trainer.epochs=1", *words), "moved")
    monkeypatch.setenv("CTRBENCH_CACHE", "no-cache")
    assert command("predict", "moved", test_file, "--out", "scores.csv").status == 0
    loss = log_loss(clicks.click[-400:], pd.read_csv("scores.csv").probability)
    assert loss == pytest.approx(recorded("moved")["logloss"], abs=1e-6)
    assert not Path("no-cache").exists()


def test_column_order_the_label_and_other_rows_change_nothing(scores, clicks, run):
    rows = clicks[:50]
    expected = ctrbench.load(run).predict(rows)
    assert scores(rows) == pytest.approx(expected, abs=1e-7)
    assert scores(rows.drop(columns="click").iloc[::-1, ::-1]) == pytest.approx(expected[::-1])
    assert scores(rows[7:8]) == pytest.approx(expected[7:8], abs=1e-6)


def test_unseen_values_score_alike_and_are_counted(command, run, clicks):
    clicks.iloc[[1, 1, 1]].assign(site=["a", "z", "y"]).to_csv("rows.csv", index=False)
    result = command("predict", run, "rows.csv", "--out", "scores.csv")
    known, z, y = pd.read_csv("scores.csv").probability
    assert 0 < z == y != known
    assert "site  66.7%  2 of 3" in result.out


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "new/out.csv.gz", "out.parquet"])
def test_kept_columns_come_out_unchanged(command, run, clicks, out):
    notes = ["a,b", 'say "hi"', "two\nlines", "NA", "", "1.50", "한글\t"]
    rows = clicks[: len(notes)].assign(**{"a, note": notes})
    rows.to_csv("rows.csv", index=False)
    assert command("predict", run, "rows.csv", "--out", out, "--keep", "id", "a, note").status == 0
    if out.endswith("parquet"):
        found = pd.read_parquet(out)
    else:
        found = pd.read_csv(out, sep="\t" if "tsv" in out else ",", dtype=str, na_filter=False)
    assert list(found) == ["id", "a, note", "probability"]
    assert (found.id.tolist(), found["a, note"].tolist()) == (rows.id.tolist(), notes)


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.parquet"])
def test_a_kept_formula_stays_text_and_a_key_stays_as_it_is(command, run, clicks, out):
    formulas = ["=SUM(A1)", "+cmd|' /C calc'!A0", "-2+3*A1", "@SUM(1)", " =1", "\t=1", "-A1"]
    formulas += ["-5\n+A1", "=A1,B1"]
    keys = [
        "-5",
        "+44",
        "-1.5e3",
        "-1,5",
        "@shop",
        "@a-b.de",
        "@가게",
        "-x_9Zq",
        "-",
        "a=b",
        "",
    ]
    clicks[: len(formulas + keys)].assign(**{"=n": formulas + keys}).to_parquet("rows.parquet")
    assert command("predict", run, "rows.parquet", "--out", out, "--keep", "=n").status == 0
    if out.endswith("parquet"):
        found, mark = pd.read_parquet(out), ""
    else:
        found = pd.read_csv(out, sep="\t" if "tsv" in out else ",", dtype=str, na_filter=False)
        mark = "'"
    assert found[f"{mark}=n"].tolist() == [mark + cell for cell in formulas] + keys


def test_many_chunks_keep_their_order(command, run, clicks):
    rows = pd.concat([clicks] * 50)
    rows.to_parquet("rows.parquet")
    assert command("predict", run, "rows.parquet", "--out", "out.csv", "--keep", "id").status == 0
    assert Path("out.csv").read_text().startswith("id,probability\n000000,0.")
    expected = np.tile(ctrbench.load(run).predict(clicks), 50)
    np.testing.assert_allclose(pd.read_csv("out.csv").probability, expected, atol=1e-6)


def test_bad_input_is_named_and_leaves_the_old_output(command, run, clicks):
    Path("out.csv").write_text("old")
    clicks.drop(columns="ad").to_csv("short.csv", index=False)
    Path("torn.csv").write_text(clicks.to_csv(index=False) + "1,a\n")
    for file, message in [("short.csv", "no column 'ad'"), ("torn.csv", "line 3002")]:
        result = command("predict", run, file, "--out", "out.csv")
        assert result.status == 2
        assert message in result.err
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


def test_no_input_is_overwritten(command, run, test_file):
    shutil.copy(test_file, "rows.csv")
    Path("link.csv").symlink_to("rows.csv")
    for out in ("rows.csv", "link.csv", ".", run / "predictions_test.parquet"):
        assert command("predict", run, "rows.csv", "--out", out).status == 2
    assert Path("rows.csv").read_bytes() == test_file.read_bytes()


@pytest.mark.parametrize("out", ["scores.xlsx", "-", "scores.parquet.gz"])
def test_a_name_of_another_form_is_refused(command, run, test_file, out):
    assert ".csv, .tsv or .parquet" in command("predict", run, test_file, "--out", out).err
    assert not list(Path().iterdir())


def test_a_file_written_otherwise_takes_reading_settings(command, run, clicks):
    rows = clicks[:20].assign(id="é", click=lambda rows: rows.click.map({0: "non", 1: "oui"}))
    rows.to_csv("rows.csv", index=False, encoding="utf-16")
    words = ["evaluate", run, "rows.csv", "data.encoding=utf-16", "--format", "json"]
    found = json.loads(command(*words, "data.positive=oui").out)
    expected = log_loss(clicks.click[:20], ctrbench.load(run).predict(rows))
    assert found["logloss"] == pytest.approx(expected, abs=1e-6)
    assert command(*words, "data.min_count=1").status == 2
    command("predict", run, "rows.csv", "--out", "out.csv", "--keep", "id", "data.encoding=utf-16")
    assert set(pd.read_csv("out.csv").id) == {"é"}


def test_the_fixes_that_messages_offer_work_at_scoring_time(command, clicks):
    rows = clicks.assign(seen=pd.date_range("2024-03-13", periods=len(clicks), freq="h"))
    rows["price"] = (rows.price * 1000).round()
    rows.to_csv("train.csv", index=False)
    words = ["data=table", "data.path=train.csv", "data.label=click", "data.numeric=[price]"]
    assert command(*words, "model=lr", "trainer.epochs=1").status == 0
    (run,) = Path("outputs").iterdir()
    rows = rows[:40]
    rows.assign(
        seen=rows.seen.dt.strftime("%d.%m.%Y %H:%M"),
        price=rows.price.map(lambda price: f"{price:,.0f}".replace(",", ".").replace("nan", "b")),
    ).to_csv("new.csv", index=False)
    fixes = ["data.time_format=%d.%m.%Y %H:%M", "data.decimal=comma", "data.missing=[b]"]
    assert command("predict", run, "new.csv", "--out", "scores.csv", *fixes).status == 0
    expected = ctrbench.load(run).predict(rows.replace({"site": {"b": ""}}))
    np.testing.assert_allclose(pd.read_csv("scores.csv").probability, expected, atol=1e-7)


def test_evaluate_gives_the_recorded_metrics_and_those_of_each_slice(
    command, run, test_file, clicks
):
    found = json.loads(command("evaluate", run, test_file, "--by", "site", "--format", "json").out)
    assert "group_auc" in found
    assert {key: found[key] for key in recorded(run)} == pytest.approx(recorded(run), abs=1e-6)
    assert {each["value"] for each in found["slices"]} == {"a", "b", "007"}
    for each in found["slices"]:
        rows = clicks[-400:].query(f"site == '{each['value']}'")
        expected = roc_auc_score(rows.click, ctrbench.load(run).predict(rows))
        assert (each["rows"], each["auc"]) == (len(rows), pytest.approx(expected))


def test_a_slice_of_one_class_has_a_reason_in_place_of_an_auc(command, run, test_file):
    out = command("evaluate", run, test_file, "--by", "click").out
    assert "click=0: no row is a click" in out
    assert f"{recorded(run)['auc']:.4f}" in out


def test_evaluate_needs_the_label(command, run, clicks):
    clicks.drop(columns="click").to_csv("rows.csv", index=False)
    assert "no column 'click'" in command("evaluate", run, "rows.csv").err


@pytest.mark.parametrize(
    ("data", "train_file", "new_file"),
    [
        ("criteo", "criteo/valid.txt", "criteo/as_found/test.txt"),
        ("avazu", "avazu/avazu_first_hour.csv", "avazu/as_found/test.part"),
    ],
)
def test_unlabelled_competition_files_score_as_they_are(
    command, real_data, data, train_file, new_file
):
    command("model=lr", f"data={data}", f"data.path={real_data / train_file}", "trainer.epochs=1")
    (run,) = Path("outputs").iterdir()
    result = command("predict", run, real_data / new_file, "--out", "scores.csv")
    assert result.status == 0, result.err
    lines = (real_data / new_file).read_text().splitlines()
    assert len(pd.read_csv("scores.csv")) == len(lines) - lines[0].startswith("id,")


@pytest.mark.parametrize("model", ["ffm", "xdeepfm"])
def test_a_cell_longer_than_any_in_training_counts_whole(command, model):
    rows = [f"{'ab'[n % 2]}^{'cd'[n % 3 % 2]},s{n % 5},{n % 2}" for n in range(300)]
    Path("log.csv").write_text("\n".join(["tags,site,click", *rows]))
    words = "data=table", "data.path=log.csv", "data.label=click", "data.multi=[tags]"
    command(f"model={model}", *words, "trainer.epochs=2")
    (run,) = Path("outputs").iterdir()
    new = pd.DataFrame({"tags": ["a^b", "a^a^b^b", "b^b^b^a^a^a", "b^b"], "site": "s1"})
    new.to_csv("new.csv", index=False)
    assert command("predict", run, "new.csv", "--out", "scores.csv").status == 0
    trained = ctrbench.load(run)
    pooled, one_tag = trained.predict(new.iloc[[0, 3]])
    assert abs(pooled - one_tag) > 0.01
    for scores in (trained.predict(new), pd.read_csv("scores.csv").probability):
        assert list(scores) == pytest.approx([pooled] * 3 + [one_tag], abs=1e-6)
