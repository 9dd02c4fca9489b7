"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ctrbench.data.chunks import MAX_COLUMNS, MAX_LINE_BYTES
from ctrbench.data.prepare import cache
from ctrbench.data.read import delimited, libffm
from ctrbench.errors import UserError


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def with_line(frame, number, change):
    lines = text(frame).splitlines()
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines) + "\n"


def dates(frame, form):
    return text(frame.assign(seen=frame.seen.dt.strftime(form)))


SAME = {
    "semicolons": lambda f: text(f, sep=";"),
    "tabs": lambda f: text(f, sep="\t"),
    "crlf": lambda f: text(f, lineterminator="\r\n"),
    "byte-order mark": lambda f: "\ufeff" + text(f),
    "quotes": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "title": lambda f: "Clicks, by site\n\n" + text(f, sep=";"),
    "blank rows": lambda f: with_line(f, 5, lambda line: f"\n   \n,,,,,,,\n{line}") + "\n\n",
    "padded cells": lambda f: text(f).replace(",", " , "),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "thousands and currency": lambda f: text(f.assign(price=f.price.map("${:,.2f}".format))),
    "header case": lambda f: text(f.rename(columns=str.upper)),
    "trailing separator": lambda f: text(f).replace("\n", ",\n"),
    "index column": lambda f: f.to_csv(),
    "no final newline": lambda f: text(f).rstrip("\n"),
    "labels -1/1": lambda f: text(f.assign(click=2 * f.click - 1)),
    "labels true/false": lambda f: text(f.assign(click=f.click == 1)),
    "labels 1.0": lambda f: text(f.assign(click=f.click * 1.0, slot=f.slot * 1.0)),
    "NA among numbers": lambda f: text(f, na_rep="NA"),
    "day first": lambda f: dates(f, "%d/%m/%Y %H:%M"),
    "month first": lambda f: dates(f, "%m/%d/%Y %H:%M"),
    "zoned times": lambda f: dates(f, "%Y-%m-%dT%H:%M:%SZ"),
    "parquet": lambda f: f.to_parquet(),
    "parquet lists": lambda f: f.assign(tags=f.tags.str.findall(r"\w")).to_parquet(),
    "lists as pandas prints them": lambda f: text(f.assign(tags=f.tags.str.findall(r"\w"))),
}


@pytest.mark.parametrize("form", SAME)
def test_another_spelling_gives_the_same_rows(form, clicks, load, assert_same):
    assert_same(load(SAME[form](clicks)), load(clicks))


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed_files_are_read(suffix, clicks, load, tmp_path, assert_same):
    with pa.output_stream(path := tmp_path / f"rows.csv.{suffix}") as file:
        file.write(text(clicks).encode())
    assert_same(load(path), load(clicks))


@pytest.mark.parametrize("pattern", ["", "day_*"])
def test_shards_are_read_in_natural_order(pattern, clicks, load, save, assert_same):
    folder = save(clicks[:100], "클릭 [a=b, c]/day_2.csv").parent
    save(clicks[100:200].iloc[:, ::-1], folder / "day_10.csv")
    save(clicks[200:].to_parquet(), folder / "day_11.parquet")
    save("done", folder / "_SUCCESS")
    assert_same(load(folder / pattern), load(clicks))


def test_a_glob_does_not_train_on_the_test_file(clicks, load, save):
    save(clicks[:200], "days/1.csv")
    last = save(clicks[200:], "days/2.csv")
    data = load(last.parent, test_path=last)
    assert (len(data.train), len(data.valid), len(data.test)) == (180, 20, 100)


def test_a_test_file_is_held_out_by_whatever_path_it_is_named(clicks, load, save, tmp_path):
    save(clicks[:200], "days/1.csv")
    (link := tmp_path / "latest.csv").symlink_to(save(clicks[200:], "days/2.csv"))
    assert len(load(tmp_path / "days", test_path=link).train) == 180


@pytest.mark.parametrize("form", ["{}.csv", "{}/part-0.csv", "clicks_{}1.csv"])
def test_a_folder_of_ready_splits_is_not_mixed_and_split_again(form, clicks, load, save, tmp_path):
    parts = {"train": clicks[:200], "valid": clicks[200:240], "test": clicks[240:]}
    paths = {name: save(part, "set/" + form.format(name)) for name, part in parts.items()}
    with pytest.raises(UserError, match=r"would be trained on; name it in data\.test_path"):
        load(tmp_path / "set")
    data = load(tmp_path / "set", valid_path=paths["valid"], test_path=paths["test"])
    assert (len(data.train), len(data.valid), len(data.test)) == (200, 40, 60)


def test_a_row_whose_label_is_the_word_click_is_no_header(load):
    rows = "site,event\n" + "a,view\nb,view\nb,view\na,click\n" * 30
    with pytest.raises(UserError, match="no column 'click': its first row is 'site', 'event'"):
        load(rows, positive="click")
    assert len(load(rows, label="event", positive="click").train) == 96


def test_accountants_negatives_are_numbers(clicks, load, assert_same):
    debts = clicks.assign(price=-clicks.price)
    for form in ("({:,.2f})", "{:.2f}-"):
        assert_same(load(clicks.assign(price=clicks.price.map(form.format))), load(debts))


def test_a_parquet_map_to_text_gives_a_token_for_each_pair(load, tmp_path):
    cells = pa.array([[("os", "ios")], [("os", "web"), ("tz", "9")]] * 20, pa.map_("str", "str"))
    parquet.write_table(pa.table({"click": [0, 1] * 20, "m": cells}), path := tmp_path / "rows")
    assert set(load(path).encoder.fields[0].vocabulary.to_pylist()) == {"os=ios", "os=web", "tz=9"}


def test_the_size_of_chunks_changes_nothing(clicks, load, monkeypatch, assert_same):
    whole = load(clicks, time="seen")
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    chunked = load(text(clicks) + "\n", time="seen")
    assert_same(chunked, whole)
    assert chunked.fingerprint == whole.fingerprint
    with pytest.raises(UserError, match="line 280: column 'click' holds '7'"):
        load(text(clicks.assign(click=np.where(clicks.index == 278, 7, clicks.click))))


SETTLED = {
    "set data.encoding": (lambda f: text(f).encode("cp1252"), {"encoding": "cp1252"}),
    "line 1: not utf-8": (lambda f: text(f).encode("utf-16"), {"encoding": "utf-16"}),
    "data.pad_rows=true": (lambda f: re.sub(",\n", "\n", text(f)), {"pad_rows": True}),
    "data.row_names=true": (lambda f: f.to_csv()[1:], {"row_names": True}),
    "data.separator": (lambda f: text(f, sep="~"), {"separator": "~"}),
    "data.columns": (
        lambda f: text(f, header=False),
        {"columns": ["site", "click", "price", "views", "slot", "mobile", "seen", "tags"]},
    ),
    "data.positive": (
        lambda f: text(f.assign(click=np.where(f.click, ">50K", "<=50K."))),
        {"positive": ">50K"},
    ),
}


@pytest.mark.parametrize("hint", SETTLED)
def test_an_ambiguous_file_names_the_setting_that_settles_it(hint, clicks, load, assert_same):
    write, setting = SETTLED[hint]
    with pytest.raises(UserError, match=hint):
        load(write(clicks))
    assert_same(load(write(clicks), **setting), load(clicks))


def test_ambiguous_numbers_and_dates_are_not_guessed(clicks, load, assert_same):
    whole = clicks.assign(price=np.arange(300) % 150 * 50)
    for mark, decimal in ((",", "point"), (".", "comma")):
        grouped = whole.assign(price=whole.price.map("{:,}".format).str.replace(",", mark))
        with pytest.raises(UserError, match=r"column 'price' .* data\.decimal"):
            load(grouped)
        assert_same(load(grouped, decimal=decimal), load(whole))
        with pytest.raises(UserError, match=r"data\.decimal"):  # training showed no mark at all
            load(whole).encoder.transform(grouped)

    early = clicks[clicks.seen.dt.day <= 12]
    with pytest.raises(UserError, match=r"may be %d/%m/%Y %H:%M or %m/%d/%Y"):
        load(dates(early, "%d/%m/%Y %H:%M"))
    assert_same(load(dates(early, "%d/%m/%Y %H:%M"), time_format="%d/%m/%Y %H:%M"), load(early))


def cell(column, value):
    def change(line):
        cells = line.split(",")
        cells[column] = value
        return ",".join(cells)

    return change


REFUSED = {
    "line 7: 7 cell.s. where there should be 8": lambda f: with_line(
        f, 7, lambda line: line.rpartition(",")[0]
    ),
    "line 250: 9 cell": lambda f: with_line(f, 250, lambda line: line + ",x"),
    "line 2: 2 cell": lambda f: with_line(f, 2, lambda line: "news,1"),
    "line 7: column 'click' holds '2'": lambda f: with_line(f, 7, cell(1, "2")),
    "line 10: column 'click' holds '2'": lambda f: "Title\n\n\n" + with_line(f, 7, cell(1, "2")),
    "line 7: .* needs a label": lambda f: with_line(f, 7, cell(1, "")),
    "three labels": lambda f: with_line(f, 7, cell(1, "-1")),
    "line 7: column 'price' holds '#DIV/0!'": lambda f: with_line(f, 7, cell(2, "#DIV/0!")),
    "line 7: column 'seen' holds 'soon'": lambda f: with_line(f, 7, cell(6, "soon")),
    "line 250: a quote opens": lambda f: with_line(f, 250, cell(7, '"a')),
    "line 7: a quote opens": lambda f: with_line(f, 7, cell(0, '"a')),
    "has no column 'click'": lambda f: text(f.rename(columns={"click": "clicked"})),
    "two columns called 'site'": lambda f: text(f.rename(columns={"slot": "site"})),
    "is empty": lambda f: "",
    "has no rows": lambda f: text(f[:0]),
    "training split has only one class": lambda f: text(f[:1]),
    "validation split has only one class": lambda f: text(f.assign(click=f.index == 0)),
    "no column to learn from": lambda f: text(f[["click"]].assign(same=1)),
    "cannot read": lambda f: f.to_parquet()[:-50],
    "line 3: longer than the limit": lambda f: with_line(f, 3, cell(0, "x" * MAX_LINE_BYTES)),
    "10,001 values; the limit": lambda f: with_line(f, 3, cell(7, "a|" * 10_000 + "a")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named_and_leaves_no_cache(message, clicks, load, cache_folder):
    with pytest.raises(UserError, match=message):
        load(REFUSED[message](clicks))
    assert not cache.entries()
    assert not list(cache_folder.glob("drafts/*"))


def test_too_many_columns_are_refused(load):
    names = ",".join(["click", *(f"c{at}" for at in range(MAX_COLUMNS))])
    with pytest.raises(UserError, match="10,001 columns; the limit"):
        load(names + "\n" + "1," * MAX_COLUMNS + "1\n")


def test_a_missing_or_truncated_file_is_named(clicks, load, save, tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv does not exist"):
        load(tmp_path / "absent.csv")
    with pytest.raises(UserError, match=r"cannot read .*cut\.csv\.gz"):
        load(save(gzip.compress(text(clicks).encode())[:-100], "cut.csv.gz"))


def test_a_quoted_cell_may_hold_separators_quotes_and_line_breaks(clicks, load):
    odd = 'a, "b"\nc'
    data = load(clicks.replace({"site": {"a b": odd}}))
    assert odd in data.encoder.fields[0].vocabulary.to_pylist()
    assert len(data.train) + len(data.valid) + len(data.test) == 300


LIBFFM = "1 2:7:0.5 0:1:1 2:8:0.25\n\n-1 0:2:1\n"


def test_libffm_keeps_values_and_repeated_absent_or_unordered_fields(load, save, monkeypatch):
    monkeypatch.setattr(libffm, "_BLOCK_BYTES", 1)  # so that some chunks lack a field
    path = save(LIBFFM * 2)
    data = load(path, valid_path=path, test_path=path, label="label")
    assert list(data.encoder.feature_dict) == ["field_0", "field_2"]
    assert data.test.labels[:2].tolist() == [1, 0]
    assert data.test.ids[:2].tolist() == [[2, 2, 3], [3, 1, 0]]
    assert data.test.values[:2].tolist() == [[1, 0.5, 0.25], [1, 1, 0]]


def test_in_libfm_position_gives_the_field(load):
    data = load("1 0:1 5:1\r\n-1 1:1 6:1\r\n" * 10, label="label")
    assert list(data.encoder.feature_dict) == ["field_0", "field_1"]
    assert data.train.values is None
    with pytest.raises(UserError, match="line 2: 1 tokens where the first line has 2"):
        load("1 0:1 5:1\n-1 1:1\n", label="label")
    with pytest.raises(UserError, match="line 3: '0:2:x' is not field:feature:value"):
        load(LIBFFM.replace("0:2:1", "0:2:x"), label="label")


EDIT = st.tuples(st.integers(0, 60), st.text('01,;:"\t\r\n -.eé\0[]|', max_size=3))


@pytest.mark.parametrize(
    ("header", "two_rows"), [("", LIBFFM), ("click,a,b\n", "1,x,1.5\n0,y,2\n")], ids=["ffm", "csv"]
)
def test_damage_is_refused_or_spares_the_rows_below_it(header, two_rows, load, save):
    top, intact = header + two_rows * 8, two_rows * 4
    accepted = set()

    @settings(max_examples=60)
    @given(st.lists(EDIT, min_size=1, max_size=3))
    def check(edits):
        damaged = top
        for at, insert in edits:
            damaged = damaged[:at] + insert + damaged[at + 1 :]
        path = save(damaged + intact)
        try:
            data = load(path, valid_path=path, test_path=path, min_count=1)
        except UserError as error:
            assert path.name in str(error)
            return
        accepted.add(damaged)
        lines = [line for line in (damaged + intact).splitlines() if line.strip(", \t")]
        assert len(data.test) == len(lines) - bool(header)
        assert data.test.labels[-8:].tolist() == [1, 0] * 4
        ids, fields = data.test.ids, data.encoder.feature_dict.values()
        sizes = [field["vocab_size"] for field in fields for _ in range(field["tokens"])]
        assert ((ids >= 0) & (ids < sizes)).all()
        assert (ids[-8:-2] == ids[-6:]).all() and (ids[-1] != ids[-2]).any()

    check()
    assert len(accepted - {top}) >= 5


@pytest.mark.parametrize(("separator", "inner"), [(",", "|"), ("\t", ","), (";", ",")])
def test_lists_in_cells_do_not_pass_for_columns(separator, inner, load):
    cells = [inner.join("abcdefgh"[: 1 + at % 8]) for at in range(40)]
    rows = "".join(f"{at % 2}{separator}{cell}\n" for at, cell in enumerate(cells))
    data = load(f"click{separator}tags\n{rows}", multi=["tags"])
    assert data.encoder.feature_dict == {"tags": {"kind": "multi", "vocab_size": 10, "tokens": 8}}
