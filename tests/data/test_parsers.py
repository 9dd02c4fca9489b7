"""The parsers written here: any spelling gives the value written, and any junk a message."""

import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrbench import Encoder, UserError
from ctrbench.config.schema import DataSettings
from ctrbench.data.columns.numbers import numbers
from ctrbench.data.columns.times import seconds, time_part
from ctrbench.data.read.files import read_chunks

PIECES = [*"0179.,-+e%$€()/: T^|;[]'\"\0\n٣²", "000", "inf", "NA", "2024-01-02", "Jan", "9" * 20]
JUNK = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
USUAL = {
    "numeric": ["1.5", "-20", "3e4"],
    "integer": ["1", "20", "300"],
    "multi": ["a|b", "b", ""],
    "timestamp": ["2024-01-02 03:04", "2024-02-03 04:05"],
    "infer": ["1", "2"],
}


@pytest.mark.parametrize("role", USUAL)
def test_junk_is_encoded_or_its_column_is_named(role):
    accepted_junk = set()

    @settings(max_examples=100)
    @given(st.lists(JUNK, max_size=2), st.lists(JUNK, max_size=2), st.booleans())
    def check(trained, asked, junk_alone):
        usual = [] if junk_alone else USUAL[role]
        cells = pd.DataFrame({"x": usual + trained + asked}, dtype=str)
        encoder = Encoder(min_count=1, **({} if role == "infer" else {role: ["x"]}))
        try:
            ids, values = encoder.fit(cells[: len(usual + trained)]).transform(cells)
        except UserError as error:
            assert trained or asked or junk_alone, "usual cells were refused"
            assert re.search("'x'|no training rows|no column to learn from", str(error))
            return
        accepted_junk.update(trained + asked)
        sizes = [f["vocab_size"] for f in encoder.feature_dict.values() for _ in range(f["tokens"])]
        assert ids.shape == (len(cells), len(sizes))
        assert ((ids >= 0) & (ids < sizes)).all()
        assert values is None or np.isfinite(values).all()
        # The usual cells differ, and junk beside them must not make them alike.
        encoded = ids if values is None else np.hstack([ids, values])
        assert len(np.unique(encoded[: len(usual)], axis=0)) == len(usual)

    check()
    assert accepted_junk - {""}


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    st.sampled_from(["{}", "{} €", " {} "]),
)
def test_numbers_keep_their_value_under_any_marks(cents, marks, form):
    cells = [form.format(f"{c / 100:,.2f}".translate(str.maketrans(",.", marks))) for c in cents]
    np.testing.assert_array_equal(numbers(pa.array(cells)), np.array(cents) / 100)


@given(
    st.lists(st.integers(10**9, 2 * 10**9), min_size=1),
    st.sampled_from(["ISO8601", "unix", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p"]),
)
def test_times_give_the_calendars_hour_and_weekday(stamps, form):
    moments = [datetime.fromtimestamp(stamp, UTC) for stamp in stamps]
    writers = {"ISO8601": datetime.isoformat, "unix": lambda m: str(int(m.timestamp()) * 1000)}
    found = seconds(pa.array(map(writers.get(form, lambda m: m.strftime(form)), moments)), form)
    assert found.tolist() == stamps
    assert time_part(found, "hour").tolist() == [moment.hour for moment in moments]
    assert time_part(found, "weekday").tolist() == [m.isoweekday() % 7 for m in moments]


@given(
    st.lists(st.lists(st.sampled_from(["a", "07", "é"]), max_size=5), min_size=1),
    st.sampled_from(["^".join, ", ".join, " ".join, str]),
)
def test_a_list_gives_its_tokens_however_it_is_joined(lists, join):
    frame = pd.DataFrame({"x": [*map(join, [["a", "07", "é"], *lists])]})
    encoder = Encoder(multi=["x"], min_count=1).fit(frame)
    tokens = [None, None, *map(str.strip, encoder.fields[0].vocabulary.to_pylist())]
    found = [[tokens[at] for at in row if tokens[at]] for row in encoder.transform(frame)[0]]
    assert found[1:] == lists


TRIPLE = st.tuples(st.integers(0, 11), st.integers(0, 10**12), st.floats(-1e30, 1e30))


@given(st.lists(st.lists(TRIPLE, max_size=6), min_size=1), st.sampled_from([" ", "\t", "  "]))
def test_libffm_lines_come_back_field_by_field(save, rows, gap):
    lines = [gap.join(["1", *("{}:{}:{}".format(*triple) for triple in row)]) for row in rows]
    (chunk,) = read_chunks([save("\n".join(lines))], DataSettings(format="libffm"), ["label"])
    for field in range(12):
        expected = [[(str(name), value) for f, name, value in row if f == field] for row in rows]
        assert chunk[f"field_{field}"].fill_null([]).to_pylist() == expected
