import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrbench import Encoder, UserError
from ctrbench.data.cells import keys
from ctrbench.data.columns.numbers import numbers
from ctrbench.data.encode.field import MISSING
from ctrbench.features import UNKNOWN


def encode(train, asked=None, role="categorical", **options):
    """The ids and values of one column's cells."""
    encoder = Encoder(**{"min_count": 1, role: ["x"]} | options).fit(pd.DataFrame({"x": train}))
    return encoder.transform(pd.DataFrame({"x": train if asked is None else asked}))


def test_ids_stay_text(load):
    tokens = ["007", "07", "7", "NA", "null", "None", "0", "12e45678", "12e45679", "1.10", "1.1"]
    tokens += ["10000174058809263569", "10000174058809263570"]
    rows = "".join(f"{at % 2},{token}\n" for at in range(20) for token in [*tokens, ""])
    data = load("click,x\n" + rows)
    assert sorted(data.encoder.fields[0].vocabulary.to_pylist()) == sorted(tokens)
    assert MISSING in data.train.ids
    marked = load("click,x\n" + rows, missing=["NA"])
    assert len(marked.encoder.fields[0].vocabulary) == len(tokens) - 1


def test_missing_zero_and_unknown_are_three_things():
    ids, values = encode(
        ["0", "0", "a", "a", "a", "rare"], ["a", "0", None, "rare", "z"], min_count=2
    )
    assert ids.ravel().tolist() == [2, 3, MISSING, UNKNOWN, UNKNOWN]
    assert values is None


def reference_key(cell):
    def mix(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    cell = re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", cell.strip(" \t"))
    content = (cell.lower() if cell.lower() in ("true", "false") else cell).encode()
    key = mix(len(content))
    for at in range(0, len(content), 8):
        key = mix(key ^ int.from_bytes(content[at : at + 8], "little"))
    return key


@given(st.lists(st.text("0019.- \taé", max_size=20) | st.sampled_from(["TRUE", "False", "-5.00"])))
def test_keys_follow_their_documented_formula(cells):
    assert keys(pa.array(["cut", *cells], pa.string())[1:]).tolist() == [*map(reference_key, cells)]


@given(st.lists(st.integers(-(10**20), 10**20) | st.none()), st.lists(st.floats(allow_nan=False)))
def test_numbers_read_as_python_reads_them(integers, floats):
    for cells in (integers, floats):
        for padding in ("", " "):
            text = pa.array(["" if x is None else f"{padding}{x}" for x in cells], pa.string())
            np.testing.assert_array_equal(numbers(text), np.array(cells, np.float64))


@given(
    st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=60),
    st.lists(st.sampled_from("abcdefghxyz"), min_size=1),
    st.integers(1, 4),
)
def test_just_the_frequent_training_tokens_get_ids_of_their_own(train, asked, min_count):
    ids = dict(zip(asked, encode(train, asked, min_count=min_count)[0].ravel(), strict=True))
    known = {token: found for token, found in ids.items() if found != UNKNOWN}
    assert set(known) == {token for token in asked if train.count(token) >= min_count}
    assert len(set(known.values())) == len(known)


@given(
    st.lists(st.floats(), min_size=1, max_size=80),
    st.lists(st.floats(allow_nan=False), min_size=1),
    st.sampled_from(["interpolated", "buckets"]),
)
def test_numeric_fields_keep_the_order_of_any_numbers(train, asked, encoding):
    encoder = Encoder(numeric=["x"], numeric_encoding=encoding).fit(pd.DataFrame({"x": train}))
    ids, values = encoder.transform(pd.DataFrame({"x": [np.nan, *sorted(asked)]}))
    values = np.ones(ids.shape) if values is None else values
    assert ids[0, 0] == MISSING
    assert ids[1:].min() > MISSING
    assert ids.max() < encoder.feature_dict["x"]["vocab_size"]
    np.testing.assert_allclose(values.sum(axis=1), 1, atol=1e-6)
    assert (np.diff((ids * values).sum(axis=1)) >= -1e-5).all()


def test_interpolation_weighs_the_knots_on_either_side():
    halfway = np.sinh((np.arcsinh(10) + np.arcsinh(1000)) / 2)
    ids, values = encode([0, 10, 1000], [10, halfway, 5000], "numeric")
    assert ids.tolist() == [[3, 4], [3, 4], [4, 4]]
    np.testing.assert_allclose(values, [[1, 0], [0.5, 0.5], [1, 0]], atol=1e-6)


def test_zero_has_its_own_bucket_and_does_not_crowd_out_the_rest():
    train = [0] * 5000 + list(range(-50, 500))
    ids, _ = encode(train, [-1, 0, 0.001], "numeric", numeric_encoding="buckets", numeric_bins=16)
    assert len(set(ids.ravel())) == 3
    ids, _ = encode(train, None, "numeric", numeric_encoding="buckets", numeric_bins=16)
    assert 14 <= len(set(ids.ravel())) <= 18


@pytest.mark.parametrize("named", [{"role": "integer"}, {"role": "numeric", "exact_numbers": True}])
def test_frequent_integers_get_tokens_and_the_rest_keep_their_order(named):
    train, options = [*range(100), 50, 50, 51, 51], {"min_count": 3, "numeric_bins": 4} | named
    ids, _ = encode(train, [1, 2, 98, 50, 51], numeric_encoding="buckets", **options)
    low, near, high, first, second = ids.ravel()
    assert low == near < high < first < second
    ids, values = encode(train, [50, 52, None], **options)
    assert (ids[:, 2] != UNKNOWN).tolist() == [True, False, False]
    assert values[:, 2].tolist() == [1, 1, 0]


def test_a_stray_word_among_integers_is_unknown():
    frame = pd.DataFrame({"x": [*map(str, range(40)), "guest"] * 2})
    encoder = Encoder().fit(frame)
    assert encoder.settings.integer == ["x"]
    assert encoder.transform(frame[-1:])[0].tolist() == [[UNKNOWN] * 3]
    with pytest.raises(UserError, match="position 40: column 'x' holds 'guest'"):
        Encoder(numeric=["x"]).fit(frame)


def pooled(ids, values):
    table = np.random.default_rng(0).normal(size=(20, 3))
    return (table[ids] * values[..., None]).sum(axis=1)


def test_pooling_ignores_order_and_padding():
    asked = ["a^b", "b^a", "", "a"]
    narrow = encode(["a^b^c^d"], asked, "multi")
    wide = encode(["^".join("abcd" * 10)], asked, "multi")
    assert (narrow[0].shape[1], wide[0].shape[1]) == (4, 40)
    np.testing.assert_allclose(pooled(*narrow), pooled(*wide))
    np.testing.assert_allclose(pooled(*narrow)[0], pooled(*narrow)[1])
    assert narrow[0][2, 0] == MISSING
    assert narrow[1].sum(axis=1).tolist() == [1, 1, 1, 1]
    assert encode(["a b"], None, "multi", pooling="sum")[1].tolist() == [[1, 1]]


def test_a_cell_beyond_max_values_keeps_its_last_ones_and_says_so(caplog):
    ids, _ = encode(["a/b/c"], None, "multi", max_values=2, multi_separator="/")
    assert ids.tolist() == [[3, 4]]
    assert "only the last 2" in caplog.text


def test_hashing_bounds_the_vocabulary_by_the_documented_key():
    train, asked = [f"u{at}" for at in range(500)], [f"new{at}" for at in range(50)]
    ids = encode(train, asked, hash_buckets=7)[0].ravel()
    assert set(ids) == set(range(2, 9))
    assert (
        len({(reference_key(token) % 7, found) for token, found in zip(asked, ids, strict=True)})
        == 7
    )


def test_roles_are_inferred_and_can_be_overridden(clicks):
    frame = clicks.assign(
        row=range(300),
        request=[f"r{at}" for at in range(300)],
        same="x",
        blank=None,
        flag=[1] + [0] * 299,
        created_at=1_700_000_000 + 3600 * (np.arange(300) % 50),
        place="top|left",
        price_index=np.linspace(2, 1, 300),
    )
    frame.loc[::2, "place"] = "top|right"
    encoder = Encoder(label="click").fit(frame)
    chosen = encoder.settings
    assert chosen.categorical == ["site", "slot", "mobile", "flag", "place"]
    assert chosen.numeric == ["price", "price_index"]
    assert (chosen.integer, chosen.multi) == (["views"], ["tags"])
    assert chosen.timestamp == ["seen", "created_at"]
    reasons = {"row": "row id", "request": "row id", "same": "constant", "blank": "constant"}
    assert encoder.dropped == reasons

    chosen = Encoder(label="click", numeric=["SLOT", "blank"], ignore=["Price"]).fit(frame).settings
    assert chosen.numeric == ["slot", "blank", "price_index"]
    assert Encoder(categorical=["site"], infer=False).fit(frame).columns == ["site"]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("history", ["3", "14,15,9", "26,5", ""], "multi"),
        ("history", ["N3", "N14 N15 N9", "N26 N5"], "multi"),
        ("history", ["3", "14; 15; 9"], "multi"),
        ("views", ["3", "1,415,926", "5,358"], "categorical"),
        ("price", ["3", "1,41", "5,9"], "numeric"),
        ("phone", ["Pixel 7", "Nokia 3310 4G", "Other"], "categorical"),
        ("postcode", ["94110", "V5K 0A1"], "categorical"),
        ("size", ["300,250,1", "728,90,1"], "categorical"),
        ("embedding", [[0.5, -0.25, 1e-7], [0.1, 0.2, 0.3]], "ignore"),
        ("embedding", ["[0.5, -0.25, 0.1]", "[0.1, 0.2, 0.3]"], "ignore"),
        ("candidate_id", range(1_200_000_000, 1_200_000_020), "categorical"),
        ("movieId", range(40), "categorical"),
        ("max_bid", range(40), "integer"),
        ("hash", range(-(2**62), -(2**62) + 20), "categorical"),
        ("timestamp", [874_724_710, 893_286_638], "timestamp"),
        ("createdAt", [1_700_000_000_000, 1_700_050_000_000], "timestamp"),
        ("last_order", ["2024-01-02", "2024-03-04", "0000-00-00"], "timestamp"),
    ],
)
def test_columns_of_other_logs_get_a_fitting_role(name, cells, role):
    frame = pd.DataFrame({name: list(cells) * 2, "site": ["a", "b"] * len(cells)})
    assert name in getattr(Encoder().fit(frame).settings, role)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["Click"]}, "'click' is the label"),
        ({"numeric": ["prize"]}, "no column 'prize'; did you mean 'price'"),
        ({"ignore": ["absent"]}, "no column 'absent'"),
        ({"numeric": ["slot"], "categorical": ["Slot"]}, "both data.categorical and data.numeric"),
        ({"weight": "click"}, "data.weight is the label"),
        ({"min_count": 0}, "data.min_count is 0; use 1 or more"),
        ({"negative_rate": 0}, "data.negative_rate is 0"),
        ({"numeric_encoding": "linear", "numeric_bins": 4}, "has no effect"),
        ({"encoding": "klingon"}, "data.encoding is 'klingon'"),
    ],
)
def test_wrong_settings_are_refused(options, message, clicks):
    with pytest.raises(UserError, match=message):
        Encoder(label="click", **options).fit(clicks)


def test_an_encoder_must_be_fitted_first(clicks):
    with pytest.raises(UserError, match="call fit"):
        Encoder().transform(clicks)


def tokens_of(encoder, frame):
    ids = encoder.transform(frame)[0]
    return [
        [field.vocabulary[found - field.first_token_id].as_py() if found else None for found in own]
        for field, own in zip(encoder.fields, ids.T, strict=True)
    ]


def test_times_give_hour_weekday_and_weekend():
    frame = pd.DataFrame({"hour": [14102100, 14102523, 14102607]})  # Tuesday, Saturday, Sunday
    parts = ["hour", "weekday", "weekend"]
    encoder = Encoder(timestamp=["hour"], time_parts=parts, min_count=1).fit(frame)
    assert tokens_of(encoder, frame) == [["0", "23", "7"], ["2", "6", "0"], ["0", "1", "1"]]
    zoned = pd.DataFrame({"hour": ["2014-10-26T08:30:00+09:00"]})
    assert tokens_of(encoder, zoned) == [["23"], ["6"], ["1"]]


def test_bars_buckets_merge_missing_zero_and_rare():
    frame = pd.DataFrame({"x": [1, 3, 4, 2, 5, 100, 100, -1, -1, 0, 0, None, None, 9999]})
    options = {"numeric_encoding": "log_squared", "merge_missing": True, "min_count": 2}
    encoder = Encoder(numeric=["x"], **options).fit(frame)
    expected = ["1", "1", "1", "2", "2", "21", "21", "-1", "-1", *[None] * 5]
    assert tokens_of(encoder, frame) == [expected]
    assert encoder.feature_dict["x"]["vocab_size"] == 5  # four tokens and one row for all else


def test_a_linear_field_refuses_infinity():
    with pytest.raises(UserError, match="beyond ±1e30"):
        encode([0.25, np.inf], None, "numeric", numeric_encoding="linear")


def test_bars_linear_fields_are_a_value_times_one_vector():
    ids, values = encode(
        [0.25, None], None, "numeric", numeric_encoding="linear", merge_missing=True
    )
    assert (ids.tolist(), values.tolist()) == ([[0], [0]], [[0.25], [0]])
    ids, values = encode([0.25, None], None, "numeric", numeric_encoding="linear")
    assert (ids.tolist(), values.tolist()) == ([[2], [MISSING]], [[0.25], [1]])


def test_dataframes_of_any_dtype_encode_like_the_file(clicks, load, save):
    encoder = load(path := save(clicks)).encoder
    expected = encoder.transform(pd.read_csv(path, dtype=str, keep_default_na=False))
    forms = [
        clicks,
        pd.read_csv(path),
        clicks.convert_dtypes(),
        clicks.astype("category"),
        clicks.astype(object).iloc[:, ::-1],
        clicks.astype({"slot": "float32", "price": "float32"}),
        clicks.assign(slot=[str(x) if at % 2 else x for at, x in enumerate(clicks.slot)]),
    ]
    for frame in forms:
        for rows in (slice(None), slice(7, 8), slice(0, 0)):
            ids, values = encoder.transform(frame[rows])
            np.testing.assert_array_equal(ids, expected[0][rows])
            np.testing.assert_allclose(values, expected[1][rows], atol=1e-6)


def test_a_saved_encoder_gives_the_same_ids_under_any_column_names(clicks, tmp_path):
    frame = clicks.rename(columns={"site": "a.b[0] ${x}", "price": "../가격"})
    encoder = Encoder(label="click").fit(frame)
    encoder.save(tmp_path)
    assert json.loads((tmp_path / "feature_dict.json").read_text()) == encoder.feature_dict
    np.testing.assert_equal(Encoder.load(tmp_path).transform(frame), encoder.transform(frame))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("vocabularies.arrow", lambda content: content[:-20], "damaged"),
        ("vocabularies.arrow", lambda content: content.replace(b"sport", b"spurt"), "damaged"),
        ("encoder.json", lambda content: content[:-20], "damaged"),
        ("encoder.json", lambda content: content.replace(b'"format": 2', b'"format": 3'), "newer"),
        ("feature_dict.json", lambda content: content.replace(b": 6", b": 5"), "damaged"),
    ],
)
def test_a_damaged_encoder_is_refused(file, damage, message, clicks, tmp_path):
    Encoder(label="click").fit(clicks).save(tmp_path)
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(UserError, match=message):
        Encoder.load(tmp_path).transform(clicks)


def test_growing_keeps_known_ids_and_appends_new_tokens(clicks, load):
    first = load(clicks)
    before = first.encoder.transform(clicks)
    day_two = clicks.replace({"site": {"news": "games"}})
    second = load(day_two, parent=first.encoder)

    ids, values = second.encoder.transform(clicks)
    known = before[0] != UNKNOWN
    np.testing.assert_array_equal(ids[known], before[0][known])
    np.testing.assert_array_equal(values, before[1])
    games = second.encoder.transform(clicks.assign(site="games"))[0][0, 0]
    assert games == first.encoder.feature_dict["site"]["vocab_size"]
    np.testing.assert_equal(first.encoder.transform(clicks), before)
    for conflict in ({"hash_buckets": 5}, {"categorical": ["price"]}, {"ignore": ["site"]}):
        with pytest.raises(UserError, match="the earlier run has"):
            load(day_two, parent=first.encoder, **conflict)
