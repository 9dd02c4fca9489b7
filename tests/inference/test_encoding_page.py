"""The export's README, by an encoder that is written from that page and imports no ctrbench."""

import json
import math
import os
import random
import re
import struct
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from safetensors.numpy import load_file

NO_NUMBER = r"(?i)na|n/a|#n/a|<na>|nan|nat|null|none|nil|\\N|\?|\.|–|—|-+|0000-00-00( 00:00:00)?"


def tidied(text):
    text = re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text.strip("".join(map(chr, range(33)))))
    return text.lower() if text.lower() in ("true", "false") else text


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def key(text):
    content = tidied(text).encode()
    found = mix(len(content))
    for (word,) in struct.iter_unpack("<Q", content + bytes(-len(content) % 8)):
        found = mix(found ^ word)
    return found


class PageField:
    """Each type's method gives a cell's columns, as pairs of id and value."""

    def __init__(self, settings, field, feature, tokens):
        self.settings, self.state, self.feature = settings, field["state"], feature
        self.column, self.encode = field["column"], getattr(self, field["type"])
        self.M = 0 if settings["merge_missing"] else 1
        self.hashed = field["type"] not in ("timestamp", "log_squared") and settings["hash_buckets"]
        first = feature["vocab_size"] - len(tokens)
        self.ids = {self.compared(token): first + i for i, token in enumerate(tokens)}

    def compared(self, text):
        return key(text) % self.hashed if self.hashed else tidied(text)

    def id_of(self, number):
        if number == int(number) and abs(number) < 2**63:
            text = str(int(number))
        else:
            text = format(Decimal(repr(number)), "f" if 1e-6 <= abs(number) < 1e10 else "e")
        return self.ids.get(self.compared(text), 0)

    def is_missing(self, cell):
        return tidied(cell) in ["", *map(tidied, self.settings["missing"])]

    def has_no_number(self, cell):
        return self.is_missing(cell) or re.fullmatch(NO_NUMBER, tidied(cell))

    def number(self, cell):
        """The number, or None and the id that stands for it."""
        if self.has_no_number(cell):
            return None, self.M
        thousands, mark = ".," if self.state["decimal"] == "comma" else ",."
        text = re.sub(f"[{thousands}$€ ]", "", cell).replace(mark, ".")
        text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
        try:
            number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            assert self.state["integer"]
            return None, 0 if self.feature["kind"] == "integer" else self.M
        return min(max(number, -1e300), 1e300), None

    def categorical(self, cell):
        return [(self.M if self.is_missing(cell) else self.ids.get(self.compared(cell), 0), 1)]

    def multi(self, cell):
        if re.fullmatch(r"\[.*\]", tidied(cell)):
            cell = re.sub("[][\"']", "", cell)
        items = [item for item in cell.split(self.state["separator"]) if not self.is_missing(item)]
        items = items[-self.feature["tokens"] :] or [""]
        value = 1 / len(items) if self.settings["pooling"] == "mean" else 1
        found = [(self.categorical(item)[0][0], value) for item in items]
        return found + [(0, 0)] * (self.feature["tokens"] - len(found))

    def timestamp(self, cell):
        if self.has_no_number(cell):
            return [(self.M, 1)]
        if re.match(r"\d{4}-", cell):
            time = datetime.fromisoformat(cell)
        elif self.state["format"] == "unix":
            unit = 1000 ** sum(float(cell) > limit for limit in (1e11, 1e14, 1e17))
            time = datetime.fromtimestamp(float(cell) / unit, UTC)
        else:
            time = datetime.strptime(cell, self.state["format"])
        time = time.astimezone(UTC) if time.tzinfo else time
        parts = {"hour": time.hour, "weekday": time.isoweekday() % 7, "weekend": time.weekday() > 4}
        return [(self.id_of(parts[self.state["part"]]), 1)]

    def buckets(self, cell):
        x, instead = self.number(cell)
        if x is None:
            return [(instead, 1)]
        k = max([0, *(k for k, knot in enumerate(self.state["knots"]) if knot <= x)])
        return [(self.id_of(x) or self.M + 1 + k, 1)]

    def interpolated(self, cell):
        x, instead = self.number(cell)
        if x is None:
            found = [(instead, 1), (instead, 0), (0, 0)]
        else:
            knots = [math.asinh(knot) for knot in self.state["knots"]]
            p = np.interp(math.asinh(x), knots, range(len(knots)))
            k, last = math.floor(p), len(knots) - 1
            found = [(self.M + 1 + k, 1 - (p - k)), (self.M + 1 + min(k + 1, last), p - k)]
            found.append((self.id_of(x), 1))
        return found if self.feature["kind"] == "integer" else found[:2]

    def log_squared(self, cell):
        x, instead = self.number(cell)
        if x is None:
            return [(instead, 1)]
        x = math.trunc(math.log(x) ** 2 if x > 2 else x)
        return [(self.M if x == 0 and self.settings["merge_missing"] else self.id_of(x), 1)]

    def linear(self, cell):
        x, instead = self.number(cell)
        if x is None:
            return [(instead, 0 if self.settings["merge_missing"] else 1)]
        return [(self.feature["vocab_size"] - 1, x)]


def encoded_by_the_page(folder, frame):
    saved = json.loads((folder / "encoder.json").read_bytes())
    features = json.loads((folder / "feature_dict.json").read_bytes())
    batches = pa.ipc.open_file(folder / "vocabularies.arrow")
    arrays = load_file(file) if (file := folder / "arrays.safetensors").exists() else {}
    encoders = []
    for at, f in enumerate(saved["fields"]):
        if "of" in f["state"]:
            encoders.append(partial(combination, saved["settings"], f, arrays, at))
        else:
            tokens = batches.get_batch(at)[0].to_pylist()
            field = PageField(saved["settings"], f, features[f["name"]], tokens)
            encoders.append(lambda row, field=field: field.encode(row[field.column]))
    pairs = np.array(
        [[p for each in encoders for p in each(row)] for row in frame.to_dict("records")]
    )
    return pairs[..., 0].astype(np.int32), pairs[..., 1].astype(np.float32)


def join(keys):
    return reduce(lambda x, own: mix((x + own) % 2**64) | 1, keys, 0)


def combination(settings, field, arrays, at, row):
    keys = []
    for part in field["state"]["of"]:
        cell, state = row[part["column"]], part["state"]
        own = PageField(settings, part, {"vocab_size": 0, "kind": "numeric"}, [])
        if part["type"] == "categorical":
            keys.append(0 if own.is_missing(cell) else key(tidied(cell)))
        elif part["type"] == "multi":
            items = [item for item in cell.split(state["separator"]) if not own.is_missing(item)]
            keys.append(sum(join([key(tidied(item))]) for item in items) % 2**64)
        elif state["integer"]:
            number = math.inf if own.has_no_number(cell) else own.number(cell)[0] + 0.0
            keys.append(struct.unpack("Q", struct.pack("d", number))[0])
        else:
            keys.append(own.encode(cell)[0][0])
    places = np.flatnonzero(arrays[f"{at}/keys"] == np.uint64(join(keys)))
    if field["type"] == "cross":
        return [(1 + places[0] if len(places) else 0, 1)]
    n, c = map(float, arrays[f"{at}/tallies"][places].sum(0))
    p, level = (
        field["state"]["rate"],
        min(int(2 * math.log2(1 + n) + 0.01), field["state"]["top_level"]),
    )
    lift = math.log((c + 0.5) / (n - c + 0.5)) - math.log((n * p + 0.5) / (n * (1 - p) + 0.5))
    return [(3 * level, 1), (3 * level + 1 + (lift > 0), abs(lift))]


# By column, the cells of the training rows, and those that only the scored rows have.
CELLS = {
    "site": (
        [
            "a",
            " b",
            "007",
            "7.0",
            "-3.00",
            "TRUE",
            "example.com",
            "8 bytes!",
            "한글",
            "",
            "NA",
        ],
        ["b\t", "7", "7.", "-3", "tRuE", "False", "unknown", " unknown ", "-1.0", "new", "x" * 24],
    ),
    "tags": (
        ["k", "k|l", "l| m|n", "", "7|unknown", "k|k"],
        ["new|k", "k|l|m|n|7.0", "|", "k||l", "['k'| \"l\"]", "[]", "-1"],
    ),
    "price": (
        ["0", "0.25", "1.5", "2", "2.75", "19.99", "-4.5", "300", "1e4", "", "-1"],
        ["-99", "1e9", "0.001", " 2.0 ", "-0", "n/a", "NaN", "$1,234.50", "15%", "(2.50)", "4.5-"],
    ),
    "extremes": (["0.0000001", "0.000002", "1234567890.5", "12345678901.5", "15e19"], ["1e-7"]),
    "euros": (["1,5", "20,25", "3", "1.200,75", ""], ["2,5 €", "1.000", "--"]),
    "count": (["0", "1", "2", "5", "40", "1000", ""], ["5.0", "05", "3", "word", "null", "-1"]),
    "iso": (
        ["2024-03-01 10:00:00", "2024-03-02 23:30:00", "2024-03-03 01:00:00", ""],
        ["2024-03-02T23:30:00-02:00", "2024-03-01T10:59:59Z", "2024-03-06", "NaT", "unknown"],
    ),
    "unix": (["1709287200", "1709422200"], ["1709287200000", "1709422200000000", "2024-03-02"]),
    "day": (["25/03/2024 10:00", "30/03/2024 18:00"], ["01/04/2024 18:05", "2024-03-30 10:00"]),
}
ROLES = {
    "categorical": ["site"],
    "multi": ["tags"],
    "numeric": ["price", "extremes", "euros"],
    "integer": ["count"],
    "timestamp": ["iso", "unix", "day"],
    "time_parts": ["hour", "weekday", "weekend"],
    "missing": ["unknown", "-1"],
}


def synthetic(scored):
    draw = random.Random(0).choices
    return pd.DataFrame({n: draw(old + new * scored, k=500) for n, (old, new) in CELLS.items()})


@pytest.mark.parametrize("merge_missing", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"numeric_encoding": "interpolated"},
        {"numeric_encoding": "interpolated", "exact_numbers": True, "hash_buckets": 5},
        {"numeric_encoding": "buckets", "numeric_bins": 3, "pooling": "sum", "max_values": 2},
        {"numeric_encoding": "buckets", "exact_numbers": True, "hash_buckets": 1000},
        {"numeric_encoding": "log_squared", "hash_buckets": 3},
        {"numeric_encoding": "linear"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_page_is_enough_to_encode_every_type_of_field(tmp_path, options, merge_missing):
    from ctrbench import Encoder

    encoder = Encoder(**ROLES, **options, merge_missing=merge_missing).fit(synthetic(False))
    encoder.save(tmp_path)
    rows = synthetic(True)
    (ids, values), expected = encoded_by_the_page(tmp_path, rows), encoder.transform(rows)
    np.testing.assert_array_equal(ids, expected[0])
    np.testing.assert_allclose(values, expected[1], atol=1e-6)


def test_an_export_gives_the_runs_scores_to_rows_encoded_by_its_readme(command, train, test_file):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    run = train("model=fm", "trainer.epochs=1", "data.hash_buckets=50")
    assert command("export", run, "--onnx", "model.onnx").status == 0
    assert command("predict", run, test_file, "--out", "scores.csv").status == 0
    folder = Path("model.onnx.encoder")
    ids, values = encoded_by_the_page(folder, pd.read_csv(test_file, dtype=str, na_filter=False))
    (found,) = onnxruntime.InferenceSession("model.onnx").run(None, {"ids": ids, "values": values})
    np.testing.assert_allclose(found, pd.read_csv("scores.csv").probability, atol=1e-5)
    assert f"0x{key('example.com'):016X}" in (folder / "README.md").read_text(encoding="utf-8")


def test_the_page_is_enough_to_encode_crosses_and_statistics(clicks, tmp_path):
    from ctrbench import CTRClassifier

    rows = (
        clicks[["site", "ad", "price", "tags"]]
        .assign(visits=clicks.index % 50)
        .astype(str)
        .fillna("")
    )
    crosses = [["site", "tags"], ["price", "ad", "visits"]]
    settings = {"data.statistics": "fields", "data.crosses": crosses, "data.integer": ["visits"]}
    model = CTRClassifier("lr", epochs=1, numeric=["price"], settings=settings)
    encoder = model.fit(rows[:2000], clicks.click[:2000]).model_.encoder
    assert [f.saved_as for f in encoder.fields[-5:]] == ["cross"] * 2 + ["statistic"] * 3
    encoder.save(tmp_path)
    (ids, values), expected = (
        encoded_by_the_page(tmp_path, rows[-300:]),
        encoder.transform(rows[-300:]),
    )
    np.testing.assert_array_equal(ids, expected[0])
    np.testing.assert_allclose(values, expected[1], atol=1e-5)
