import json
import math
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ctrbench
from ctrbench.config import PACKAGED

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
MODELS = sorted(file.stem for file in PACKAGED.glob("model/*.yaml"))


@pytest.fixture
def rows(clicks):
    rows = clicks[:257].copy()
    rows.loc[::3, ["site", "tags"]] = "unseen"
    rows.loc[::4, "ad"] = ""
    return rows


def onnx_scores(ids, values):
    import onnxruntime

    session = onnxruntime.InferenceSession("model.onnx")
    return session.run(None, {"ids": ids} if values is None else {"ids": ids, "values": values})[0]


@pytest.mark.parametrize("model", MODELS)
def test_onnx_scores_equal_native_ones(command, train, rows, model):
    words = {
        "xdeepfm": ["model.batch_norm=true", "model.dropout=0.2", "model.cin_depth=3"],
        "lr": ["data.numeric_encoding=buckets", "data.multi=[]"],  # no `values` input
    }
    run = train(f"model={model}", "trainer.epochs=1", *words.get(model, []))
    result = command("export", run, "--onnx", "model.onnx")
    assert result.status == 0, result.err
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "model.onnx.encoder"]
    assert str(Path(ctrbench.__file__).parent).encode() not in Path("model.onnx").read_bytes()
    encoder = ctrbench.Encoder.load("model.onnx.encoder")
    for batch in (rows[:1], rows):
        expected = ctrbench.load(run).predict(batch)
        np.testing.assert_allclose(onnx_scores(*encoder.transform(batch)), expected, atol=1e-5)
    ids, values = encoder.transform(rows)
    for outside in (-1, encoder.fields[0].vocab_size):
        ids[5, 0] = outside
        with pytest.raises(Exception, match=r"out of (data bounds|range)"):
            onnx_scores(ids, values)


def test_the_written_rules_are_enough_to_encode_rows(run, rows):
    """Follows ctrbench/use/encoding.md, using nothing of ctrbench but the files."""
    saved = json.loads((run / "encoder.json").read_text())
    features = json.loads((run / "feature_dict.json").read_text())
    vocabularies = pa.ipc.open_file(run / "vocabularies.arrow")
    missing = 0 if saved["settings"]["merge_missing"] else 1

    def columns(at, field, cell):
        feature, state = features[field["name"]], field["state"]
        tokens = vocabularies.get_batch(at)[0].to_pylist()
        ids = {token: feature["vocab_size"] - len(tokens) + i for i, token in enumerate(tokens)}
        if field["type"] == "categorical":
            return [(ids.get(cell, 0) if cell else missing, 1)]
        if field["type"] == "multi":
            items = list(filter(None, cell.split(state["separator"])))
            found = [(ids.get(item, 0), 1 / len(items)) for item in items] or [(missing, 1)]
            return found + [(0, 0)] * (feature["tokens"] - len(found))
        assert field["type"] == "interpolated"
        if math.isnan(cell):
            return [(missing, 1), (missing, 0)]
        last = len(state["knots"]) - 1
        p = np.interp(math.asinh(cell), np.arcsinh(state["knots"]), range(last + 1))
        k = math.floor(p)
        return [(missing + 1 + k, 1 - (p - k)), (missing + 1 + min(k + 1, last), p - k)]

    fields = list(enumerate(saved["fields"]))
    by_rules = [
        [pair for at, field in fields for pair in columns(at, field, row[field["column"]])]
        for row in rows.to_dict("records")
    ]
    expected = np.stack(ctrbench.Encoder.load(run).transform(rows), axis=2)
    np.testing.assert_allclose(by_rules, expected, atol=1e-6)
