from contextlib import nullcontext

import pytest
import torch

from ctrbench.kernels import parallel
from ctrbench.kernels.runtime import torch_operations, tuned


@pytest.fixture(params=[nullcontext, torch_operations], ids=["kernels", "torch"])
def path(request, monkeypatch):
    """Both ways to compute a layer, with the kernels' work cut into three uneven shares."""
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD", 1)
    with request.param(), tuned(3):
        yield


@pytest.fixture(scope="session")
def assert_same_function():
    """Values and all gradients agree, in float64, to rounding."""

    def check(ours, literal, inputs):
        torch.testing.assert_close(ours, literal, rtol=1e-10, atol=1e-10)
        upstream = torch.randn_like(ours)
        got, expected = (torch.autograd.grad(out, inputs, upstream) for out in (ours, literal))
        torch.testing.assert_close(got, expected, rtol=1e-9, atol=1e-9)

    return check
