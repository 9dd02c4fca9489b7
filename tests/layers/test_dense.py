import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from ctrbench import DNNLayer
from ctrbench.kernels.dense import dense


@given(
    rows=st.integers(1, 20),
    inputs=st.integers(1, 90),
    outputs=st.integers(1, 90),
    relu=st.booleans(),
)
@example(1201, 150, 133, True)  # several tiles in each share
def test_a_layer_equals_its_formula(path, assert_same_function, rows, inputs, outputs, relu):
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    x, weight, bias = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes)
    literal = x @ weight.T + bias
    ours = dense(x, weight, bias, relu, 0.0)
    assert_same_function(ours, literal.relu() if relu else literal, [x, weight, bias])


def test_dropout_drops_its_share_independently(path, assert_same_function):
    shapes = (2000, 3), (50, 3), (50,)
    x, weight, bias = (torch.rand(s, dtype=torch.float64, requires_grad=True) for s in shapes)
    first, second = (dense(x, weight, bias, True, 0.3) for _ in range(2))
    kept = first > 0
    assert_same_function(first, kept * (x @ weight.T + bias) / 0.7, [x, weight, bias])
    for both in (kept & (second > 0), kept[1:] & kept[:-1], kept[:, 1:] & kept[:, :-1]):
        assert both.double().mean() == pytest.approx(0.49, abs=0.01)


def test_a_relu_does_not_hide_divergence(path):
    assert DNNLayer(2, [4], dropout=0.5)(torch.full((20, 2), torch.nan)).isnan().any()


def test_an_input_of_another_width_is_refused():
    with pytest.raises(ValueError, match="rows × 2"):
        DNNLayer(2, [4])(torch.zeros(3, 5))


def test_dropout_under_bf16_keeps_the_mean_and_masks_the_gradient():
    x, weight, bias = torch.ones(2000, 1), torch.ones(50, 1), torch.ones(50, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        out = dense(x, weight, bias, True, 0.5)
    assert out.unique().tolist() == [0, 4]
    assert out.float().mean().item() == pytest.approx(2, abs=0.03)
    out.sum().backward()
    torch.testing.assert_close(bias.grad, 2.0 * (out > 0).sum(0), rtol=0.01, atol=0)
