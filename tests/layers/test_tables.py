from contextlib import nullcontext
from itertools import combinations

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from ctrbench import FFM, EmbeddingDict

fields = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 3)), min_size=2, max_size=6)


def batch(shapes, rows, with_values):
    features = {
        f"f{f}": {"kind": "multi", "vocab_size": size, "tokens": tokens}
        for f, (size, tokens) in enumerate(shapes)
    }
    ids = torch.cat([torch.randint(size, (rows, tokens)) for size, tokens in shapes], 1)
    return features, ids, torch.randn(ids.shape, dtype=torch.float64) if with_values else None


def pooled(table, features, ids, values):
    """Each field's vector, by the definition."""
    widths = [feature["tokens"] for feature in features.values()]
    values = torch.ones(ids.shape) if values is None else values
    columns = zip(features, ids.split(widths, 1), values.split(widths, 1), strict=True)
    return [(table[name][i] * v[:, :, None]).sum(1) for name, i, v in columns]


def random_ffm(features, dim):
    model = FFM(features, dim).double()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model


@given(fields, st.integers(1, 40), st.integers(1, 20), st.booleans())
def test_a_table_pools_each_fields_tokens(path, assert_same_function, shapes, rows, dim, valued):
    features, ids, values = batch(shapes, rows, valued)
    table = EmbeddingDict(features, dim, init_std=1).double()
    for ours, join in ((table, lambda v: torch.stack(v, 1)), (table.total, sum)):
        literal = join(pooled(table, features, ids, values))
        assert_same_function(ours(ids, values), literal, [table.weight])


@given(fields, st.integers(1, 40), st.integers(1, 11), st.booleans())
@example([(50, 1)] * 39, 20, 4, False)
def test_ffm_equals_its_formula(path, assert_same_function, shapes, rows, dim, valued):
    features, ids, values = batch(shapes, rows, valued)
    model = random_ffm(features, dim)
    v = [row.view(rows, -1, dim) for row in pooled(model.pairs.table, features, ids, values)]
    literal = model.bias + sum(pooled(model.table, features, ids, values))[:, 0]
    for i, j in combinations(range(len(shapes)), 2):
        literal = literal + (v[i][:, j - 1] * v[j][:, i]).sum(1)
    assert_same_function(model(ids, values), literal, list(model.parameters()))


@pytest.mark.parametrize("path", [nullcontext], indirect=True, ids=["kernels"])
@given(fields, st.integers(1, 40), st.integers(1, 11), st.booleans())
def test_the_fused_ffm_step_equals_autograd(path, shapes, rows, dim, valued):
    features, ids, values = batch(shapes, rows, valued)
    model = random_ffm(features, dim)
    labels, weights = torch.randint(2, (rows,)).double(), torch.rand(rows).double()
    logits = model(ids, values)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, weights) * rows
    expected = torch.autograd.grad(loss, list(model.parameters()))
    model.backpropagate(ids, values, labels, weights)
    torch.testing.assert_close([weight.grad for weight in model.parameters()], list(expected))
    model.zero_grad()
    tables = model.table, model.pairs.table
    for table in tables:
        table.row_gradients = []
    torch.testing.assert_close(model.backpropagate(ids, values, labels, weights), logits)
    got = [model.bias.grad, *(table.row_gradients[0].dense(table.weight) for table in tables)]
    torch.testing.assert_close(got, list(expected))


@given(fields, st.integers(1, 40))
def test_row_gradients_add_up_to_the_dense_one(path, shapes, rows):
    features, ids, values = batch(shapes, rows, True)
    table = EmbeddingDict(features, 3, init_std=1).double()
    table(ids, values).square().sum().backward()
    dense, table.weight.grad, table.row_gradients = table.weight.grad, None, []
    table(ids, values).square().sum().backward()
    assert table.weight.grad is None
    torch.testing.assert_close(table.row_gradients[0].dense(table.weight), dense)


@pytest.mark.parametrize("bad", [-1, 3, 2**32])
@pytest.mark.parametrize("row_gradients", [None, []])
def test_an_id_outside_its_field_reads_no_other_fields_row(path, bad, row_gradients):
    features, ids, _ = batch([(9, 1), (3, 1), (9, 1)], 4, False)
    ids[2, 1] = bad
    pairs = FFM(features, 4).pairs
    pairs.table.row_gradients = row_gradients
    with pytest.raises(IndexError, match=r"vocab_size|out of range"):
        pairs(ids)


def test_a_compiled_table_refuses_an_id_outside_its_field():
    features, ids, _ = batch([(3, 1), (9, 1)], 4, False)
    table = EmbeddingDict(features, 2)
    compiled = torch.compile(table, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(ids), table(ids))
    ids[2, 0] = 3
    with pytest.raises(IndexError):
        compiled(ids)


def test_ids_of_the_wrong_width_are_refused(path):
    features, ids, _ = batch([(3, 1), (9, 2)], 4, False)
    with pytest.raises(ValueError, match="rows × 3"):
        FFM(features, 4)(ids[:, :2])
