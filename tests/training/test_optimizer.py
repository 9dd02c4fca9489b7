import copy
import math
from contextlib import nullcontext
from typing import get_args

import pytest
import torch

from ctrbench import FFM
from ctrbench.config.schema import ResolvedOptimizer, Rule
from ctrbench.kernels.runtime import torch_operations
from ctrbench.training.average import Average
from ctrbench.training.optimizer import Optimizer

FEATURES = {name: {"kind": "categorical", "vocab_size": 12} for name in "abc"}
TABLES = ["table.weight", "pairs.table.weight"], ["table.weight"]  # all, and the linear term
LR, DECAY, START = 0.05, 0.1, 0.3


@pytest.fixture(params=[nullcontext, torch_operations], ids=["kernels", "torch"])
def model(request):
    torch.manual_seed(0)
    with request.param():
        yield FFM(FEATURES, 4, init_std=0.5).double()


def optimizer_settings(rule, **more):
    shared = {"lr": LR, "table_lr": LR, "weight_decay": DECAY, "table_decay": DECAY}
    shared |= {"linear_lr": LR, "linear_decay": DECAY, "table_prior": 0, "table_lr_growth": 1}
    start = {"initial_accumulator": START} if rule == "adagrad" else {}
    return ResolvedOptimizer(name=rule, table_rule=rule, **start, **shared | more)


def optimizer_for(model, rule, **more):
    return Optimizer(model, optimizer_settings(rule, **more), *TABLES)


def batches(count=6):
    return enumerate(torch.randint(12, (count, 5, 3)), 1)


def backpropagate(model, ids):
    (model(ids) - 1).square().mean().backward()


def step_beside(twin, model, optimizer, ids, t):
    """Take a step, and leave the twin with the weights before it and their gradients."""
    twin.load_state_dict(model.state_dict())
    twin.zero_grad()
    backpropagate(twin, ids)
    backpropagate(model, ids)
    optimizer.step(optimizer.take_gradients(), t)


def documented_step(rule, w, g, state, t):
    """One row's step, as docs/training.md writes it."""
    if rule != "adamw":
        g = g + DECAY * w
    if rule == "sgd":
        return w - LR * g
    if rule == "adagrad":
        state["G"] = state.get("G", START) + g.square().mean()
        return w - LR * g / (state["G"].sqrt() + 1e-8)
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
    change = LR * (state["m"] / (1 - 0.9**t)) / ((state["v"] / (1 - 0.999**t)).sqrt() + 1e-8)
    return w * (1 - LR * DECAY * (rule == "adamw")) - change


@pytest.mark.parametrize("clip", [0.0, 1e9], ids=["plain", "never clipped"])
@pytest.mark.parametrize("rule", get_args(Rule))
def test_sparse_updates_follow_the_documented_rules(model, rule, clip):
    twin, states = copy.deepcopy(model), {}
    optimizer = optimizer_for(model, rule, clip_norm=clip)
    for t, ids in batches():
        step_beside(twin, model, optimizer, ids, t)
        for name in ("table.weight", "pairs.table.weight"):
            before = twin.get_parameter(name)
            expected = before.detach().clone()
            for row in (ids + torch.tensor([0, 12, 24])).unique().tolist():
                state = states.setdefault((name, row), {})
                expected[row] = documented_step(rule, expected[row], before.grad[row], state, t)
            torch.testing.assert_close(model.get_parameter(name).detach(), expected)


def test_the_prior_and_the_growing_rate_follow_the_documented_rules(model):
    settings = optimizer_settings("adagrad", table_prior=3.0, table_lr_growth=4.0)
    twin, sums, last = copy.deepcopy(model), {}, {}
    optimizer = Optimizer(model, settings, *TABLES, rows=10, steps_per_epoch=2)
    for t, ids in batches():
        step_beside(twin, model, optimizer, ids, t)
        grown = min(2 ** max(t / 2 - 0.75, 0), 4)
        for name, prior, rate in (("table.weight", 1.5, LR), ("pairs.table.weight", 3, LR * grown)):
            before = twin.get_parameter(name)
            expected = before.detach().clone()
            for row in (ids + torch.tensor([0, 12, 24])).unique().tolist():
                decay = DECAY + prior / 10 * (t - last.get((name, row), 0))
                h, last[name, row] = before.grad[row] + decay * expected[row], t
                sums[name, row] = sums.get((name, row), START) + h.square().mean()
                expected[row] -= rate * h / (sums[name, row].sqrt() + 1e-8)
            torch.testing.assert_close(model.get_parameter(name).detach(), expected)


@pytest.mark.parametrize("rule", get_args(Rule))
def test_dense_updates_equal_torch_optim(model, rule):
    twin = copy.deepcopy(model)
    kinds = {"adam": "Adam", "adamw": "AdamW", "adagrad": "Adagrad", "sgd": "SGD"}
    more = {"initial_accumulator_value": START} if rule == "adagrad" else {}
    theirs = getattr(torch.optim, kinds[rule])(twin.parameters(), LR, weight_decay=DECAY, **more)
    ours = optimizer_for(model, rule, table_updates="dense")
    for t, ids in batches():
        theirs.zero_grad()
        backpropagate(twin, ids)
        theirs.step()
        backpropagate(model, ids)
        ours.step(ours.take_gradients(), t)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_clipping_counts_the_penalty(model):
    twin = copy.deepcopy(model)
    theirs = torch.optim.Adam(twin.parameters(), LR)
    ours = optimizer_for(model, "adam", table_updates="dense", clip_norm=0.1)
    for t, ids in batches():
        theirs.zero_grad()
        backpropagate(twin, ids)
        (DECAY / 2 * sum(weight.square().sum() for weight in twin.parameters())).backward()
        assert torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.1) > 0.1
        theirs.step()
        backpropagate(model, ids)
        ours.step(ours.take_gradients(), t)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_clipped_sparse_step_has_the_given_length(model):
    before = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    optimizer = optimizer_for(model, "sgd", clip_norm=0.1)
    backpropagate(model, torch.randint(3, (20, 3)))
    optimizer.step(optimizer.take_gradients(), 1)
    moved = torch.nn.utils.parameters_to_vector(model.parameters()).detach() - before
    assert moved.norm().item() == pytest.approx(0.1 * LR, rel=1e-5)


def test_a_table_that_is_read_twice_gets_both_gradients(model):
    twin, (first, second) = copy.deepcopy(model), torch.randint(12, (2, 5, 3))
    optimizer = optimizer_for(model, "sgd")
    for each in (model, twin):
        (each(first) * each(second)).sum().backward()
    table = twin.pairs.table.weight
    torch.testing.assert_close(
        optimizer.take_gradients()["pairs.table.weight"].dense(table), table.grad
    )


def test_the_lazy_average_equals_averaging_every_row_at_every_step(model):
    optimizer = optimizer_for(model, "adam")
    average, expected = Average(optimizer, steps=3), copy.deepcopy(model.state_dict())
    for t, ids in batches(9):
        backpropagate(model, ids)
        gradients = optimizer.take_gradients()
        average.before_step(gradients, t)
        optimizer.step(gradients, t)
        average.after_step()
        current = copy.deepcopy(model.state_dict())
        for name, weight in current.items():
            expected[name].lerp_(weight, 1 - math.exp(-1 / 3))
        if t % 4 == 1:
            with average.applied(t):
                torch.testing.assert_close(model.state_dict(), expected)
            torch.testing.assert_close(model.state_dict(), current, rtol=0, atol=0)
