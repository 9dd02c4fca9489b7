import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from ctrbench.arrays import probabilities
from ctrbench.comparison.ranking import verdict
from ctrbench.comparison.statistics import HeldOutRows, SeedNoise, count_comparisons, difference


def clicks(random, rows):
    truth = random.normal(-1, 1.2, rows)
    return truth, random.random(rows) < probabilities(truth)


def plain_auc(labels, logits, weights):
    """The share of rightly ordered pairs, for each row of `weights`."""
    wins = (np.sign(logits[labels, None] - logits[~labels]) + 1) / 2
    click, other = weights[:, labels], weights[:, ~labels]
    return (click @ wins * other).sum(1) / (click.sum(1) * other.sum(1))


def plain_logloss(labels, logits, weights):
    chances = probabilities(logits)
    return weights @ -np.log(np.where(labels, chances, 1 - chances)) / weights.sum(1)


def test_metrics_equal_scikit_learns_with_ties_and_weights():
    random = np.random.default_rng(0)
    truth, labels = clicks(random, 500)
    logits, weights = truth.round(1), random.integers(0, 4, 500)
    found = HeldOutRows(labels, weights).estimates([logits])
    assert found["auc"].value == pytest.approx(roc_auc_score(labels, logits, sample_weight=weights))
    expected = log_loss(labels, probabilities(logits), sample_weight=weights)
    assert found["logloss"].value == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["plain", "tied", "weighted", "grouped"])
def test_intervals_agree_with_a_paired_bootstrap(kind):
    random = np.random.default_rng(1)
    units, size = (300, 4) if kind == "grouped" else (1200, 1)  # a group's rows are alike
    truth, labels = clicks(random, units)
    models = [truth + random.normal(0, noise, units) for noise in (0.8, 0.4)]
    labels, first, second = (np.repeat(column, size) for column in (labels, *models))
    if kind == "tied":
        first, second = first.round(), second.round()
    weights = random.exponential(size=1200) if kind == "weighted" else np.ones(1200)
    sample = HeldOutRows(labels, weights, np.arange(1200) // size if kind == "grouped" else None)
    draws = random.multinomial(units, np.ones(units) / units, 4000).repeat(size, axis=1) * weights
    for metric, plain in {"auc": plain_auc, "logloss": plain_logloss}.items():
        found = difference(*(sample.estimates([logits])[metric] for logits in (first, second)))
        resampled = plain(labels, first, draws) - plain(labels, second, draws)
        low, high = np.quantile(resampled, [0.025, 0.975])
        assert (found.low, found.high) == pytest.approx((low, high), abs=0.06 * (high - low))


def verdicts_against(best, estimates, metric):
    options = {
        "comparisons": count_comparisons(len(estimates), against_best=True),
        "noise": SeedNoise.of(estimate.by_seed for estimate in estimates),
        "same_seeds": True,
    }
    return [verdict(difference(estimate, best, **options), metric) for estimate in estimates]


def simulated_verdicts(random, handicaps, seeds, luck, jitter, rows=1000):
    """One sweep's verdicts against the variant that is best on validation.

    Each variant errs on each row in its own way, and so does each seed (`jitter`). A seed's `luck`
    makes it better or worse on all rows, validation and test alike.
    """
    errors = 0.7 + np.array(handicaps)[:, None] + random.normal(0, luck, (len(handicaps), seeds))
    splits = []
    for _ in ("valid", "test"):
        truth, labels = clicks(random, rows)
        sample, estimates = HeldOutRows(labels), []
        for sizes in errors:
            logits = truth + sizes[:, None] * random.normal(size=rows)
            logits += random.normal(0, jitter, logits.shape)
            estimates.append(sample.estimates(logits)["auc"])
        splits.append(estimates)
    valid, test = splits
    best = np.argmax([estimate.value for estimate in valid])
    return verdicts_against(test[best], test, "auc")


@pytest.mark.parametrize(
    ("variants", "luck", "jitter"), [(2, 0, 0.1), (2, 0.2, 0.5), (4, 0.5, 0.1)]
)
def test_equal_variants_are_told_apart_in_about_one_sweep_of_twenty(variants, luck, jitter):
    random = np.random.default_rng(2)
    sweeps = [simulated_verdicts(random, [0] * variants, 3, luck, jitter) for _ in range(300)]
    assert np.mean([set(found) != {"not distinguishable"} for found in sweeps]) <= 0.065


def test_a_planted_difference_is_found():
    random = np.random.default_rng(3)
    sweeps = [simulated_verdicts(random, [0, 0, 0.8], 3, 0.05, 0.2, 3000) for _ in range(40)]
    assert np.mean([found[2] == "worse" for found in sweeps]) >= 0.95


def test_seed_noise_alone_gives_welchs_interval():
    from scipy.stats import ttest_ind

    sample = HeldOutRows(np.ones(50))  # every row alike, so the rows add no doubt
    logits = [[0.1, 0.5, 0.2], [0.9, 1.0, 1.4, 1.1]]
    found = difference(
        *(sample.estimates(np.full(50, x) for x in seeds)["logloss"] for seeds in logits)
    )
    losses = [np.logaddexp(0, -np.array(seeds)) for seeds in logits]
    expected = ttest_ind(*losses, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_luck_that_equal_seeds_share_does_not_hide_a_difference():
    sample, luck = HeldOutRows(np.ones(50)), np.array([0.0, 0.3, -0.2])
    first, second = (
        sample.estimates(np.full(50, x) for x in logits)["logloss"]
        for logits in (luck, luck + 0.05)
    )
    assert verdict(difference(first, second, same_seeds=True), "logloss") == "worse"
    assert verdict(difference(first, second), "logloss") == "not distinguishable"


def test_a_far_worse_variant_is_not_excused_by_its_own_seed_noise():
    sample, steady = HeldOutRows(np.ones(50)), np.array([0.0, 0.001, -0.001])
    variants = [steady] * 5 + [-0.2 + np.array([0.02, -0.02, 0.0])]
    found = [sample.estimates(np.full(50, x) for x in logits)["logloss"] for logits in variants]
    assert verdicts_against(found[0], found, "logloss")[-1] == "worse"


def test_equal_predictions_are_not_distinguishable():
    truth, labels = clicks(np.random.default_rng(4), 300)
    first, second = (HeldOutRows(labels).estimates([truth] * seeds) for seeds in (3, 7))
    for metric in first:
        assert verdict(difference(first[metric], second[metric]), metric) == "not distinguishable"
