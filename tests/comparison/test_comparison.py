import csv
import io
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import ctrbench
from ctrbench.errors import UserError
from ctrbench.report import charts
from ctrbench.report.comparison import compare, render
from ctrbench.runs.folder import RunFolder

HOSTILE = '=1+1|<script>alert("$\\x$")</script>*클릭*[a](b)\x1b[2J'

CONFIG = {"model": {"name": "ffm"}, "data": {"name": "clicks"}, "seed": 1}


@pytest.fixture
def outputs(tmp_path):
    return tmp_path / "outputs"


@pytest.fixture
def depth_sweep(record):
    noises = {1: (0.9, 0.9), 2: (0.3, 0.3), 3: (0.45, 0.3), 4: (1.2, 1.2)}
    return {
        (depth, seed): record(valid, seed, test_noise=test, model__cin_depth=depth)
        for depth, (valid, test) in noises.items()
        for seed in (1, 2, 3)
    }


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.words = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.words += data


def test_seeds_are_averaged_and_each_variant_gets_a_verdict(depth_sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = ctrbench.compare()
    assert frame["model.cin_depth"].tolist() == [2, 3, 1, 4]
    assert frame.verdict.tolist() == ["best", "not distinguishable", "worse", "worse"]
    assert set(frame.seed_noise) == {"included"}
    aucs = [depth_sweep[1, seed].result["metrics"]["test"]["auc"] for seed in (1, 2, 3)]
    assert frame.test_auc[2] == pytest.approx(np.mean(aucs))
    assert frame.test_auc_sd[2] == pytest.approx(np.std(aucs, ddof=1))
    for metric in ("auc", "logloss"):
        means = frame[f"test_{metric}"]
        assert frame[f"delta_{metric}"][1:].tolist() == pytest.approx(list(means - means[0])[1:])
    assert (
        "cin_depth=2 is best on validation. On the test rows, cin_depth=1 and cin_depth=4 are "
        "worse; cin_depth=3 is not distinguishable from it."
    ) in " ".join(render([]).split())


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_the_test_rows_never_decide_the_rank(record, outputs, metric):
    record(0.2, test_noise=2, model="ffm")
    record(1, test_noise=0.1, model="lr")
    frame = compare(outputs, metric=metric)
    assert frame.model.tolist() == ["ffm", "lr"]
    assert frame.verdict.tolist() == ["best", "better"]


def test_a_baseline_is_a_setting_or_a_folder_and_needs_fewer_comparisons(depth_sweep, outputs):
    against_best = compare(outputs)
    for baseline in ["cin_depth=2", "model=xdeepfm,model.H_size_list=[16,16]"]:
        against_second = compare(outputs, baseline=baseline)
        assert against_second.verdict[0] == "baseline"
        assert against_second.delta_auc_low[1] > against_best.delta_auc_low[1]
    frame = compare(depth_sweep[2, 1].path, baseline=depth_sweep[1, 1].path)
    assert frame.verdict.tolist() == ["better", "baseline"]


@pytest.mark.parametrize(
    ("baseline", "message"), [("ffm", "fits no finished run"), ("lr=1e-3", "fits several")]
)
def test_a_baseline_that_is_not_one_variant_is_refused(depth_sweep, outputs, baseline, message):
    with pytest.raises(UserError, match=f"{message}.*'cin_depth=2'"):
        compare(outputs, baseline=baseline)


def test_a_rerun_or_a_copy_of_a_seed_is_not_a_new_sample(record, outputs):
    record(0.9, model="ffm")
    latest = record(0.5, model="ffm")
    shutil.copytree(latest.path, outputs / "copy")
    record(2, model="lr")
    frame = compare(outputs, latest.path)
    assert frame.seeds.tolist() == [1, 1]
    assert frame.test_auc[0] == latest.result["metrics"]["test"]["auc"]
    assert set(frame.seed_noise) == {"unknown"}
    table = render([outputs])
    assert "seed noise is unknown" in table
    assert "worse*" in table
    assert "2 earlier runs of the same seed" in table


def test_other_data_or_other_test_rows_are_ranked_apart(record, outputs):
    record()
    record(rows="others")
    record().update(fingerprints={"data": "more training rows"})
    frame = compare(outputs)
    assert frame.ranking.tolist() == [1, 2, 3]
    assert frame["rank"].tolist() == [1, 1, 1]
    assert frame.delta_auc.isna().all()


def test_defaults_that_follow_the_model_get_no_column_but_are_mentioned(record, outputs):
    record(0.3, model="ffm", resolved={"optimizer": "adagrad", "optimizer.lr": 0.1})
    record(0.9, model="xdeepfm")
    assert compare(outputs).setting.tolist() == ["model=ffm", "model=xdeepfm"]
    assert "settings shown: optimizer, optimizer.lr." in render([outputs])


def test_settings_that_differ_without_an_override_are_separate_variants(record, outputs):
    record(0.3, seed=1, resolved={"optimizer.lr": 0.1})
    record(0.9, seed=2)
    assert compare(outputs).setting.tolist() == ["lr=0.1", "lr=0.001"]


def test_a_recorded_shorthand_names_variants_in_place_of_its_setting(record, outputs):
    for noise, layers in {0.3: 1, 0.9: 2}.items():
        folder = record(noise, resolved={"model.sizes": [4] * layers})
        shorthands = {"model.sizes": {"model.layers": layers, "model.units": 4 * layers}}
        folder.update(shorthands=shorthands)
    assert compare(outputs).setting.tolist() == ["sizes=[4]", "sizes=[4,4]"]
    folder.update(overrides={"model.layers": 2})
    frame = compare(outputs, baseline="units=8")
    assert frame.setting.tolist() == ["layers=1", "layers=2"]
    assert frame.verdict[1] == "baseline"
    assert "Changing along" not in render([outputs])


def test_where_a_run_was_made_counts_only_when_the_user_varies_it(record, outputs):
    record(seed=1, data__path="/moved/clicks.csv")
    record(seed=2, resolved={"trainer.threads": 8})
    assert compare(outputs).seeds.tolist() == [2]
    record(seed=3, trainer__threads=2)
    record(seed=3, trainer__threads=8)
    frame = compare(outputs)
    assert dict(zip(frame.setting, frame.seeds, strict=True)) == {"threads=2": 2, "threads=8": 2}


def test_unfinished_and_unreadable_runs_are_listed_in_every_format(record, outputs, tmp_path):
    record()
    record(0.1).update(status="diverged", error="NaN at step 5")
    record(0.1).update(metrics=None)
    (record(0.1).path / "result.json").write_text("{")
    (record(0.1).path / "config.yaml").unlink()
    RunFolder.create(outputs, CONFIG)
    with RunFolder.create(outputs, CONFIG).recording():
        frame = compare(outputs)
    assert sorted(frame.status[1:]) == ["diverged", "interrupted", "running", *["unreadable"] * 3]
    assert frame["rank"].isna().tolist() == [False] + [True] * 6
    texts = [render([outputs], form) for form in ("table", "md", "csv", "json")]
    render([outputs], html=tmp_path / "page.html")
    for text in [*texts, (tmp_path / "page.html").read_text()]:
        assert "NaN at step 5" in text
        assert "cut short or damaged" in text


def test_a_sweep_in_which_nothing_finished_still_has_its_list_and_page(record, outputs, tmp_path):
    record().update(status="failed", error="out of memory")
    assert "out of memory" in render([outputs], html=tmp_path / "page.html")
    assert compare(outputs).status.tolist() == ["failed"]


@pytest.mark.parametrize("damaged", [1, 2])
def test_damaged_predictions_cost_an_interval_and_not_the_run(depth_sweep, outputs, damaged):
    file = depth_sweep[damaged, 2].predictions_path("test")
    content = bytearray(file.read_bytes())
    content[2000] ^= 0xFF
    file.write_bytes(content)
    frame = compare(outputs)
    assert frame["model.cin_depth"].tolist() == [2, 3, 1, 4]
    assert frame.verdict.tolist().count("unknown") == (3 if damaged == 2 else 1)


def test_test_rows_without_clicks_are_judged_by_logloss(record, outputs):
    for model, logit in {"ffm": -3, "lr": -1}.items():
        folder = record(-1 / logit, model=model)
        folder.write_predictions("test", np.zeros(50), np.linspace(logit, logit + 1, 50))
        folder.update(metrics={"test": {"auc": None}})
    frame = compare(outputs)
    assert set(frame.metric) == {"logloss"}
    assert frame.verdict.tolist() == ["best", "worse"]
    assert "AUC is undefined" in render([outputs], html=outputs / "page.html")


def test_a_path_without_runs_is_refused(tmp_path):
    with pytest.raises(UserError, match="no runs in"):
        compare(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        compare(tmp_path / "absent")


@pytest.mark.parametrize("keys", [1, 3, 12])
def test_the_table_fits_100_columns_and_loses_no_setting(record, outputs, keys):
    for noise in (0.25, 0.75):
        for seed in (1, 2):
            record(noise, seed, **{f"model.클릭_{key}": key + noise for key in range(keys)})
    record(model="x" * 300).update(status="failed", error="클릭" * 200)
    table = render([outputs])
    assert max(map(cell_len, table.splitlines())) <= 100
    assert all(f"{key + 0.75}" in table for key in range(keys))


def test_csv_and_json_hold_the_dataframes_rows(depth_sweep, outputs):
    frame = compare(outputs)
    for rows in (
        json.loads(render([outputs], "json")),
        list(csv.DictReader(io.StringIO(render([outputs], "csv")))),
    ):
        assert list(rows[0]) == list(frame)
        assert [float(row["delta_auc_low"]) for row in rows[1:]] == frame.delta_auc_low[1:].tolist()


def test_names_stay_text_in_every_format(record, outputs, tmp_path):
    record(0.3, data=HOSTILE, data__label=HOSTILE)
    record(0.9, data=HOSTILE, data__label="@SUM(1)")
    record(data=HOSTILE).update(status="failed", error=HOSTILE)
    assert "\x1b" not in render([outputs], html=tmp_path / "page.html")
    markdown = MarkdownIt().enable("table").render(render([outputs], "md"))
    for page in map(Page, [(tmp_path / "page.html").read_text(), markdown]):
        assert not page.tags & {"script", "em", "a"}
        assert HOSTILE.partition("\x1b")[0] in page.words
    cells = [cell for row in csv.reader(io.StringIO(render([outputs], "csv"))) for cell in row]
    assert "'@SUM(1)" in cells
    assert not [cell for cell in cells if re.match(r"[=@+]", cell)]


def test_the_page_has_its_charts_and_asks_nothing_of_the_network(depth_sweep, outputs, tmp_path):
    render([outputs], html=tmp_path / "new" / "page.html")
    page = Page((tmp_path / "new" / "page.html").read_text())
    for words in ["model.cin_depth", "epoch", "observed click rate", "training time", "is best"]:
        assert words in page.words
    assert all(link.startswith("#") for link in page.links)
    assert not page.tags & {"script", "link", "img"}


def test_calibration_weighs_its_rows():
    rows = {"label": np.array([1, 0]), "logit": np.zeros(2), "weight": np.array([3.0, 1.0])}
    assert charts.reliability(charts.binned(rows)).tolist() == [[0.5], [0.75]]


def test_the_table_needs_no_heavy_library(depth_sweep, outputs):
    code = (
        "import sys; from ctrbench.report.comparison import render; render(sys.argv[1:]); "
        "print({'torch', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, outputs]).strip() == b"set()"
