import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ctrbench import CompressedInteractionNet, UserError
from ctrbench.kernels import outer
from ctrbench.kernels.runtime import torch_operations


def literal(cin, x0, split_half=False):
    maps, sums = x0, []
    for layer in cin.layers:
        maps = torch.einsum("oih,bid,bhd->bod", layer.weight, x0, maps)
        maps = cin.activation(maps if layer.bias is None else maps + layer.bias[:, None])
        summed = maps
        if split_half and layer is not cin.layers[-1]:
            maps, summed = maps.chunk(2, 1)
        sums.append(summed.sum(2))
    return cin.output(torch.cat(sums, 1))


def randomised(cin):
    for weight in cin.double().parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return cin


@settings(max_examples=80)
@given(
    rows=st.integers(1, 9),
    fields=st.integers(1, 7),
    dim=st.integers(1, 5),
    widths=st.lists(st.integers(1, 9), min_size=1, max_size=5),
    outputs=st.integers(1, 3),
    activation=st.sampled_from(["identity", "identity", "identity", "relu", "tanh"]),
    split_half=st.booleans(),
    bias=st.booleans(),
)
@example(70, 13, 7, [83, 7, 3], 1, "identity", False, True)  # several tiles, chunks and registers
def test_cin_equals_its_formula(
    path, assert_same_function, rows, fields, dim, widths, outputs, activation, split_half, bias
):
    widths = [2 * width for width in widths] if split_half else widths
    cin = randomised(
        CompressedInteractionNet(fields, widths, outputs, activation, split_half, bias)
    )
    x = torch.randn(rows, fields, dim, dtype=torch.float64, requires_grad=True)
    assert_same_function(cin(x), literal(cin, x, split_half), [x, *cin.parameters()])


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("widths", [[9, 7, 8, 6, 5], [2, 1, 2, 1, 3]], ids=["wide", "narrow"])
def test_every_depth_and_order_of_folding(path, assert_same_function, depth, widths):
    cin = randomised(CompressedInteractionNet(5, widths[:depth]))
    assert cin.folded == (2 if depth > 1 and widths[0] > 5 else 1)
    x = torch.randn(6, 5, 3, dtype=torch.float64, requires_grad=True)
    assert_same_function(cin(x), literal(cin, x), [x, *cin.parameters()])


def test_the_torch_path_keeps_no_outer_product(assert_same_function, monkeypatch):
    monkeypatch.setattr(outer, "_TORCH_TILE", 500)
    cin = randomised(CompressedInteractionNet(8, [4, 4], activation="tanh"))
    x = torch.randn(50, 8, 2, dtype=torch.float64, requires_grad=True)
    kept = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t)
    with torch_operations(), hooks:
        ours = cin(x)
    assert max(tensor.numel() for tensor in kept) <= x.numel()
    assert_same_function(ours, literal(cin, x), [x, *cin.parameters()])


@pytest.mark.parametrize(
    "arguments", [{"H_size_list": []}, {"H_size_list": [4, 0]}, {"split_half": True}]
)
def test_impossible_shapes_are_refused(arguments):
    with pytest.raises(UserError, match="H_size_list"):
        CompressedInteractionNet(3, **{"H_size_list": [3, 3]} | arguments)
