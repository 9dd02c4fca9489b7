import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from ctrbench.metrics import auc, auc_with_influences, logloss_with_influences, metrics


def rows(seed, count):
    random = np.random.default_rng(seed)
    labels = np.append(random.integers(2, size=count), [0, 1])
    logits = random.normal(labels, 1).round(1)  # with ties
    return labels, logits, random.integers(1, 4, len(labels)), random.integers(5, size=len(labels))


@given(st.integers(0, 1000), st.integers(0, 200))
def test_metrics_equal_scikit_learns_on_rows_repeated_by_weight(seed, count):
    labels, logits, weights, _ = rows(seed, count)
    found = metrics(labels, logits, weights)
    labels, scores = labels.repeat(weights), expit(logits).repeat(weights)
    assert found["auc"] == pytest.approx(roc_auc_score(labels, scores))
    assert found["logloss"] == pytest.approx(log_loss(labels, scores))
    assert found["calibration"] == pytest.approx(scores.sum() / labels.sum())
    constant = log_loss(labels, np.full(len(labels), labels.mean()))
    assert found["ne"] == pytest.approx(found["logloss"] / constant)


def test_auc_takes_any_scores_and_needs_both_classes():
    assert auc([0, 1, 0, 1], [1, 2, 2, np.inf]) == 0.875
    assert np.isnan(auc([1, 1], [0.2, 0.4]))
    assert np.isnan(auc([0, 1], [0.2, 0.4], weights=[0, 1]))


@pytest.mark.parametrize(
    ("name", "measure"), [("auc", auc_with_influences), ("logloss", logloss_with_influences)]
)
def test_a_rows_influence_is_the_metrics_slope_in_its_weight(name, measure):
    labels, logits, weights, _ = rows(0, 40)
    value, influences = measure(labels > 0, logits, weights)
    nudged = [metrics(labels, logits, weights * (1 + step))[name] for step in 1e-6 * np.eye(42)]
    assert influences == pytest.approx((np.array(nudged) - value) / 1e-6, abs=1e-7)


@given(st.integers(0, 1000), st.integers(20, 200))
def test_group_auc_is_the_mean_of_each_groups_by_impressions(seed, count):
    labels, logits, weights, groups = rows(seed, count)
    mixed = [own for g in range(5) if len(set(labels[own := groups == g])) == 2]
    aucs = [roc_auc_score(labels[m], logits[m], sample_weight=weights[m]) for m in mixed]
    expected = np.average(aucs, weights=[weights[m].sum() for m in mixed])
    assert metrics(labels, logits, weights, groups)["group_auc"] == pytest.approx(expected)


def test_group_auc_names_its_weighting_and_what_it_skipped():
    labels, scores = [1, 0, 1, 0, 0, 0, 0], [0.9, 0.1, 0.3, 0.2, 0.4, 0.5, 0.7]
    found = metrics(labels, scores, groups=[0, 0, 1, 1, 1, 1, 2])
    assert found["group_auc"] == pytest.approx(0.5556, abs=1e-4)
    assert (found["group_weighting"], found["groups_skipped"]) == ("impressions", 1)


def test_weighted_logloss():
    found = metrics([1, 0], np.log([0.8 / 0.2, 0.4 / 0.6]), [3, 1])
    assert found["logloss"] == pytest.approx(0.29506, abs=1e-5)


def test_saturated_wrong_scores_cost_their_logit():
    found = metrics([0, 1], np.float32([100, -100]))
    assert json.loads(json.dumps(found, allow_nan=False))["logloss"] == pytest.approx(100)


def test_without_clicks_auc_is_null_with_a_reason_and_logloss_stays():
    found = metrics([0, 0], [0.0, 0.0])
    assert (found["auc"], found["note"]) == (None, "no row is a click")
    assert found["logloss"] == pytest.approx(np.log(2))
