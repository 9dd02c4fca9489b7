import math
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from ctrbench.config.schema import DataSettings
from ctrbench.data import training_rows
from ctrbench.data.dataset import from_frame, prepare
from ctrbench.data.prepare import leaks, splitting
from ctrbench.data.prepare.splitting import TEST, VALID
from ctrbench.data.read import delimited
from ctrbench.data.settings import resolve
from ctrbench.data.synthetic import write_criteo
from ctrbench.errors import UserError
from ctrbench.features import UNKNOWN
from ctrbench.inference.stream import encoded_chunks
from ctrbench.report.inspection import report, schema_yaml

TENTHS = {VALID: 0.1, TEST: 0.1}


@given(st.integers(3, 3000), st.integers(3, 3000))
def test_the_random_split_is_8_1_1_within_each_class(clicks, others):
    labels = np.random.default_rng(0).permutation([1] * clicks + [0] * others)
    parts = splitting.at_random(labels, TENTHS)
    for label, size in ((1, clicks), (0, others)):
        tenth = max(round(size / 10), 1)
        assert np.bincount(parts[labels == label]).tolist() == [size - 2 * tenth, tenth, tenth]


def test_the_random_split_draws_from_the_whole_file():
    parts = splitting.at_random(np.arange(100_000) % 2, TENTHS)
    assert np.abs((parts.reshape(10, -1) == TEST).mean(axis=1) - 0.1).max() < 0.01


@given(st.lists(st.integers(0, 30), min_size=3).filter(lambda times: len(set(times)) >= 3))
def test_each_part_of_a_split_by_time_gets_half_its_share_or_more(times):
    times, end = np.array(times, float), np.inf
    for cut in splitting.cut_offs(times, TENTHS).values():
        assert np.mean((times >= cut) & (times < end)) >= 0.05 and cut > times.min()
        end = cut


@pytest.mark.parametrize("time", ["seen", "day"])
def test_the_latest_rows_are_tested_whatever_the_files_order(time, clicks, load):
    frame = clicks.assign(day=clicks.index // 10, order=clicks.index).sample(frac=1, random_state=0)
    data = load(frame, time=time, weight="order")
    assert sorted(data.test.weights) == list(range(270, 300))
    assert sorted(data.valid.weights) == list(range(240, 270))
    assert time not in data.encoder.feature_dict
    with pytest.raises(UserError, match="too few distinct values"):
        load(frame.assign(day=1), time="day")


def test_held_out_rows_teach_the_encoder_nothing(clicks, load, save):
    other = save(clicks.assign(site="elsewhere", price=1e9))
    data = load(clicks, valid_path=other, test_path=other, find_copies=False)
    assert (data.test.ids[:, 0] == UNKNOWN).all()
    assert max(data.encoder.fields[1].state["knots"]) == clicks.price.max()
    assert data.shares["site"]["unseen"] == 1


def test_weights_and_groups_follow_their_rows(clicks, load):
    data = load(clicks.assign(w=clicks.click * 2 + 1), weight="w", group="site")
    np.testing.assert_array_equal(data.test.weights, data.test.labels * 2 + 1)
    assert "w" not in data.encoder.feature_dict
    assert len(set(zip(data.train.groups, data.train.ids[:, 0], strict=True))) == 4
    assert len(set(data.train.groups)) == 4
    for bad in (-1, np.nan, np.inf):
        with pytest.raises(UserError, match=r"line 5: column 'w' .* a weight is"):
            load(clicks.assign(w=np.where(clicks.index == 3, bad, 1)), weight="w")


def test_a_test_split_that_could_measure_nothing_is_refused(clicks, load, save):
    with pytest.raises(UserError, match="the test split has no row; use more rows"):
        load("click,site\n0,a\n1,b\n", valid_path=save(clicks))
    with pytest.raises(UserError, match="no row with a weight above 0"):
        load(clicks.assign(w=(clicks.index < 270) * 1), weight="w", time="seen")


def test_only_training_negatives_are_sampled(clicks, load):
    frame = pd.DataFrame({"click": np.arange(20_000) % 50 == 0, "site": np.arange(20_000) % 7})
    whole, sampled = load(frame), load(frame, negative_rate=0.1)
    assert sampled.train.labels.sum() == whole.train.labels.sum()
    assert (whole.logit_offset, sampled.logit_offset) == (0, math.log(0.1))
    rate = sampled.train.labels.mean()
    assert rate / (1 - rate) * math.exp(sampled.logit_offset) == pytest.approx(1 / 49, rel=0.1)
    assert (len(sampled.valid), sampled.fingerprint) == (len(whole.valid), whole.fingerprint)
    assert sampled.test_fingerprint == whole.test_fingerprint


def test_a_third_text_label_must_be_declared(clicks, load):
    frame = clicks.assign(click=np.resize(["buy", "view", "skip"], 300))
    with pytest.raises(UserError, match=r"line 4: .*'skip'.* data\.negative"):
        load(frame, positive="buy")
    assert load(frame, positive="buy", negative=["view", "skip"]).train.labels.mean() == 1 / 3


def test_fingerprints_follow_the_rows_and_not_the_encoding(clicks, load, save):
    test = save(clicks[200:])
    data = load(clicks[:200], test_path=test)
    recoded = load(clicks[:200], test_path=test, min_count=5, ignore=["site"], hash_buckets=3)
    assert (recoded.fingerprint, recoded.test_fingerprint) == (
        data.fingerprint,
        data.test_fingerprint,
    )
    fewer = load(clicks[:150], test_path=test)
    assert fewer.fingerprint != data.fingerprint
    assert fewer.test_fingerprint == data.test_fingerprint
    changed = [
        load(clicks[:200], test_path=save(clicks[200:][::-1])),
        load(clicks[:200], test_path=save(clicks[200:].assign(click=1 - clicks.click))),
        load(clicks[:200], test_path=save(clicks[200:].assign(site="news"))),
        load(clicks[:200], test_path=test, weight="slot"),
    ]
    assert len({other.test_fingerprint for other in [data, *changed]}) == 5


def test_cut_cells_stay_on_record_after_the_first_run(clicks, load):
    assert load(clicks).findings == []
    for _ in ("encoded", "cached"):
        (finding,) = load(clicks, max_values=2).findings
        assert "'tags' has cells of up to 3 values, and only the last 2" in finding


def test_memory_grows_by_far_less_than_the_encoded_rows(config, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr(training_rows, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(leaks, "_ROWS_PER_CLASS", 100)
    monkeypatch.setattr(pa, "cpu_count", lambda: 1)  # each thread holds a chunk
    write_criteo(path := tmp_path / "day.txt", 5000)
    day, peaks = path.read_bytes(), {}
    for days in (1, 2, 8):  # the first also loads the compiled code
        path.write_bytes(day * days)
        tracemalloc.start()
        data = prepare(config("criteo", path=path, min_count=1))
        peaks[days] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    encoded_row = data.train.ids[0].nbytes + data.train.values[0].nbytes
    assert (peaks[8] - peaks[2]) / 30_000 < encoded_row / 4


def test_a_frame_gives_the_files_dataset_without_a_cache(clicks, load, save, cache_folder):
    features = clicks.drop(columns="click")
    data = from_frame(DataSettings(), features, clicks.click, clicks.click + 1)
    assert not cache_folder.exists()
    from_file = load(clicks, test_path=save(clicks[:9].assign(seen="2025-01-01", price=0)))
    np.testing.assert_array_equal(data.train.ids, from_file.train.ids)
    np.testing.assert_array_equal(data.valid.weights, from_file.valid.labels + 1)
    with pytest.raises(UserError, match=r"shape \(2,\) for 300 rows"):
        from_frame(DataSettings(), features, [0, 1])


def test_streamed_rows_equal_the_test_split_in_any_column_order(clicks, load, save):
    later = clicks[200:].assign(note=" 007")
    data = load(clicks[:200], test_path=save(later), weight="slot")
    ((_, chunk, _),) = encoded_chunks(data.encoder, save(later), labelled=True)
    for array in ("ids", "values", "labels", "weights"):
        np.testing.assert_array_equal(getattr(chunk, array), getattr(data.test, array))

    unlabelled = save(later.drop(columns=["click", "slot"]).iloc[:, ::-1])
    ((raw, chunk, _),) = encoded_chunks(data.encoder, unlabelled, labelled=False)
    np.testing.assert_array_equal(chunk.ids, data.test.ids)
    assert raw["note"].to_pylist() == [" 007"] * 100
    with pytest.raises(UserError, match="has no column 'click'"):
        list(encoded_chunks(data.encoder, unlabelled, labelled=True))
    with pytest.raises(UserError, match="has no column 'price'"):
        list(encoded_chunks(data.encoder, save(later.drop(columns="price")), labelled=False))


def test_streaming_counts_unseen_values_and_keeps_rows_of_empty_cells(clicks, load, save):
    encoder = load(clicks[["click", "site", "slot"]]).encoder
    ((_, chunk, _),) = encoded_chunks(
        encoder, save("site,slot\nnews,1\nz,1\ny,1\n,\n"), labelled=False
    )
    assert chunk.unseen.sum(0).tolist() == [2, 0]
    assert len(chunk) == 4
    assert chunk.ids[1].tolist() == chunk.ids[2].tolist()


def test_large_criteo_is_39_plain_tokens_and_its_test_file_needs_no_label(config, save, tmp_path):
    write_criteo(path := tmp_path / "train.txt", 2000)
    data = prepare(resolve(config("criteo", path=path), 800_000))
    assert (data.train.ids.shape, data.train.values) == ((1600, 39), None)
    assert 0.2 < data.train.labels.mean() < 0.3
    unlabelled = save("".join(line[2:] for line in path.read_text().splitlines(keepends=True)))
    (with_labels,), (without,) = (
        encoded_chunks(data.encoder, p, False) for p in (path, unlabelled)
    )
    np.testing.assert_array_equal(with_labels[1].ids, without[1].ids)


def test_criteo_falls_back_to_the_synthetic_sample_only_with_no_path(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = prepare(config("criteo"))
    assert (data.name, len(data.train)) == ("criteo-synthetic", 80_000)
    with pytest.raises(UserError, match="does not exist"):
        prepare(config("criteo", path="data/criteo/train.txt"))

    (tmp_path / "data/criteo").mkdir(parents=True)
    write_criteo("data/criteo/train.txt", 500)
    real = prepare(config("criteo"))
    assert (real.name, real.settings.path) == ("criteo", str(tmp_path / "data/criteo/train.txt"))
    assert prepare(data.settings).fingerprint == data.fingerprint


def test_the_report_has_a_schema_that_gives_the_same_data(clicks, load, assert_same):
    odd = {"site": "[b]${site}", "slot": "1e3", "mobile": "no"}
    data = load(clicks.rename(columns=odd).assign(same=1), min_count=3)
    text = report(data, {"ffm": 2_500_000})
    for part in ("[b]${site}", "240", "Left out: same (constant)", "2.5 MB", schema_yaml(data)):
        assert part in text
    saved = OmegaConf.to_container(OmegaConf.create(schema_yaml(data)), resolve=True)
    assert DataSettings(**saved).categorical == list(odd.values())
    assert_same(prepare(DataSettings(**saved)), data)


@pytest.mark.parametrize(
    "name", ["criteo_x4", "criteo_x1", "avazu_x4", "frappe_x1", "movielenslatest_x1"]
)
def test_bars_configs_read_their_layout(name, config, save):
    packaged = config(name)
    columns = [packaged.label, *packaged.numeric, *packaged.categorical]
    frame = pd.DataFrame(dict.fromkeys(columns, np.arange(40) % 2))
    path = save(frame.assign(**dict.fromkeys(packaged.timestamp, 14102100)))
    data = prepare(config(name, path=path, valid_path=path, test_path=path))
    fields = {"criteo": 39, "avazu": 24, "frappe": 10, "movielenslatest": 3}[name[:-3]]
    assert data.train.ids.shape == (40, fields)
    assert data.encoder.feature_dict[packaged.categorical[0]]["vocab_size"] == 3
