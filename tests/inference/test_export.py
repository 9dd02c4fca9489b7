import os
from pathlib import Path

import numpy as np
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
