"""Public click logs in the forms in which they circulate."""

import pytest

from ctrbench.data.dataset import prepare
from ctrbench.errors import UserError
from ctrbench.inference.stream import encoded_chunks

ADULT = "age work weight school years marital job family race sex gain loss hours country income"


def rows(data):
    return len(data.train) + len(data.valid) + len(data.test)


@pytest.mark.parametrize(
    ("name", "file", "options", "count"),
    [
        ("criteo", "criteo/valid.txt", {}, 4077),
        ("criteo", "criteo/as_found/criteo_sample.txt", {}, 200),
        ("criteo", "criteo/as_found/train.tiny.csv", {}, 1999),
        ("avazu", "avazu/avazu_first_hour.csv", {}, 9999),
        ("avazu", "avazu/avazu_all_hours.csv", {"time": "hour"}, 10_000),
        ("table", "avazu/avazu_all_hours.csv", {"label": "click"}, 10_000),
        ("table", "open_bandit/bts_men.csv", {"label": "click", "time": "timestamp"}, 10_000),
        ("libffm", "libffm/small_train.txt", {}, 200),
    ],
)
def test_every_row_is_read(name, file, options, count, config, real_data):
    data = prepare(config(name, path=real_data / file, **options))
    assert rows(data) == count
    assert not {"id", "Id", "unnamed_1"} & set(data.encoder.columns)


@pytest.mark.parametrize(
    ("name", "file", "setting", "count"),
    [("criteo", "train_ragged.txt", "pad_rows", 1000), ("avazu", "avazu_1w.txt", "row_names", 500)],
)
def test_ambiguous_files_name_their_setting(name, file, setting, count, config, real_data):
    path = real_data / name / "as_found" / file
    with pytest.raises(UserError, match=f"data.{setting}=true"):
        prepare(config(name, path=path))
    assert rows(prepare(config(name, path=path, **{setting: True}))) == count


@pytest.mark.parametrize(
    ("name", "train", "file", "count"),
    [("criteo", "valid.txt", "test.txt", 100), ("avazu", "avazu_all_hours.csv", "test.part", 2000)],
)
def test_unlabelled_files_stream(name, train, file, count, config, real_data):
    encoder = prepare(config(name, path=real_data / name / train)).encoder
    ((_, chunk, _),) = encoded_chunks(encoder, real_data / name / "as_found" / file, labelled=False)
    assert len(chunk) == count
    assert chunk.unseen.mean() < 0.3


def test_adult_needs_only_its_names_and_its_positive_label(config, real_data):
    paths = {"path": real_data / "adult/adult.data", "test_path": real_data / "adult/adult.test"}
    data = prepare(config("table", **paths, columns=ADULT.split(), label="income", positive=">50K"))
    assert (rows(data), len(data.test), data.test.labels.sum()) == (48_842, 16_281, 3846)
    assert data.findings == []


def test_taobaos_overlapping_splits_name_their_setting(config, real_data):
    train, valid, test = (real_data / f"taobao/{s}_sample.csv" for s in ("train", "valid", "test"))
    settings = config("table", path=train, valid_path=valid, test_path=test, label="clk")
    with pytest.raises(UserError, match=r"87 of the 100 training rows .* data\.find_copies=false"):
        prepare(settings)
    assert prepare(settings.replace(find_copies=False)).settings.multi == ["click_sequence"]
