import pytest
import torch

from ctrbench.layers.cross import MatrixCross, VectorCross


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_vector_cross_equals_its_formula(assert_same_function, depth):
    cross = VectorCross(6, depth).double()
    torch.nn.init.normal_(cross.shifts)
    x = x0 = torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    *vectors, output = cross.vectors.weight
    for w, b in zip(vectors, cross.shifts, strict=True):
        x = x + x0 * (x @ w)[:, None] + b
    assert_same_function(cross(x0), x @ output, [x0, *cross.parameters()])


def test_the_matrix_cross_equals_its_formula(path, assert_same_function):
    cross = MatrixCross(6, 3).double()
    x = x0 = torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    for layer in cross.layers:
        x = x + x0 * (x @ layer.weight.T + torch.nn.init.normal_(layer.bias))
    assert_same_function(cross(x0), x @ cross.output.weight[0], [x0, *cross.parameters()])
