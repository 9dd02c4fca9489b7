"""Whole models against their papers' formulas, written out one row at a time."""

from itertools import combinations, product

import pytest
import torch

from ctrbench.models.deepfm import DeepFM
from ctrbench.models.finalmlp import FinalMLP
from ctrbench.models.fm import FM

FIELDS = {
    "site": {"kind": "categorical", "vocab_size": 5},
    "tags": {"kind": "multi", "vocab_size": 4, "tokens": 3},
    "ad": {"kind": "categorical", "vocab_size": 7},
    "hour": {"kind": "categorical", "vocab_size": 2},
}
ID_COLUMNS = ["site", "tags", "tags", "tags", "ad", "hour"]
ROWS = 9


@pytest.fixture(params=[False, True], ids=["ids", "values"])
def assert_formula(request, path, assert_same_function):
    """`formula(model, row)` gives the logit of a row of (field, id, value)."""
    torch.manual_seed(0)

    def check(model, formula):
        model.double()
        for weight in model.parameters():  # some start at zero, which would hide their terms
            torch.nn.init.normal_(weight, std=0.5)
        ids = torch.stack([torch.randint(FIELDS[f]["vocab_size"], (ROWS,)) for f in ID_COLUMNS], 1)
        values = (torch.randn if request.param else torch.ones)(ids.shape, dtype=torch.float64)
        rows = [list(zip(ID_COLUMNS, ids[at], values[at], strict=True)) for at in range(ROWS)]
        literal = torch.cat([formula(model, row) for row in rows])
        ours = model(ids, values if request.param else None)
        assert_same_function(ours, literal, list(model.parameters()))

    return check


def vectors(table, row):
    return [sum(table[f][id_] * value for f, id_, value in row if f == name) for name in FIELDS]


def relu_layers(layers, x):
    for layer in layers:
        x = (layer.weight @ x + layer.bias).relu()
    return x


def dnn(layers, x):
    *hidden, output = layers
    return output.weight @ relu_layers(hidden, x) + output.bias


def fm(model, row):
    pairs = sum(one @ other for one, other in combinations(vectors(model.embedding, row), 2))
    return model.bias + sum(vectors(model.table, row)) + pairs


def deepfm(model, row):
    return fm(model, row) + dnn(model.dnn, torch.cat(vectors(model.embedding, row)))


def finalmlp(model, row):
    x, outputs = torch.cat(vectors(model.embedding, row)), []
    for stream in range(2):
        gate = 2 * dnn(model.gates[stream], model.contexts[stream, 0]).sigmoid()
        outputs.append(relu_layers(model.streams[stream], gate * x))
    logit = model.output.weight @ torch.cat(outputs) + model.output.bias
    first, second = (output.chunk(len(model.bilinear)) for output in outputs)
    for head, matrix in enumerate(model.bilinear):
        for i, j in product(*map(range, matrix.shape)):
            logit = logit + first[head][i] * matrix[i, j] * second[head][j]
    return logit


@pytest.mark.parametrize("embed_dim", [1, 5])
def test_fm_equals_its_formula(assert_formula, embed_dim):
    assert_formula(FM(FIELDS, embed_dim), fm)


@pytest.mark.parametrize("hidden", [[6], [8, 5]])
def test_deepfm_equals_its_formula(assert_formula, hidden):
    assert_formula(DeepFM(FIELDS, hidden, embed_dim=3), deepfm)


@pytest.mark.parametrize("heads", [1, 2])
def test_finalmlp_equals_its_formula(assert_formula, heads):
    assert_formula(FinalMLP(FIELDS, [8, 6], [4], embed_dim=3, heads=heads, gate_dim=5), finalmlp)
