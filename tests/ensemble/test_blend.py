import numpy as np
import pytest

from ctrbench.ensemble.blend import blend_weights
from ctrbench.ensemble.validation import blended, cross_fitted
from ctrbench.metrics import metrics


def clicks_of(logits, random):
    return (random.logistic(size=len(logits)) < logits).astype(np.int8)


@pytest.mark.parametrize("rows", [20_000, 300_000])
def test_weights_find_the_true_blend(rows):
    random = np.random.default_rng(0)
    members = list(2 * random.normal(size=(3, rows)).astype(np.float32))
    labels = clicks_of(0.7 * members[0] + 0.3 * members[1], random)
    assert blend_weights(labels, members) == pytest.approx([0.7, 0.3, 0], abs=0.04)


def test_row_weights_decide_which_rows_count():
    random = np.random.default_rng(0)
    members, early = list(2 * random.normal(size=(2, 4000))), np.arange(4000) < 2000
    labels = clicks_of(np.where(early, *members), random)
    assert blend_weights(labels, members, np.where(early, 100.0, 1))[0] > 0.9
    assert blend_weights(labels, members, np.where(early, 0.0, 1))[1] > 0.9


@pytest.mark.parametrize("copies", [1, 5])
def test_pure_noise_comes_out_ahead_only_on_the_rows_that_it_was_fitted_on(copies):
    fitted, honest = [], []
    for seed in range(40):
        random, events = np.random.default_rng(seed), np.arange(300).repeat(copies)
        members = list(0.3 * random.normal(size=(40, 300))[:, events])
        labels = random.integers(2, size=300)[events]
        fitted.append(metrics(labels, blended(members, blend_weights(labels, members)))["auc"])
        honest.append(metrics(labels, cross_fitted(labels, members, events=events))["auc"])
    assert np.mean(fitted) > 0.58
    assert np.mean(honest) == pytest.approx(0.5, abs=0.03)


def test_members_that_are_far_from_the_click_rate_do_not_outvote_a_calibrated_one():
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1, 5000).astype(np.float32)
    labels = random.logistic(size=5000) < truth
    assert blend_weights(labels, [truth, truth + 2, truth + 3]).tolist() == [1, 0, 0]
