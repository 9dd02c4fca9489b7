"""Defaults have no cliffs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctrbench import CTRClassifier, Encoder
from ctrbench.data import settings


@pytest.fixture(scope="module")
def visits():
    """Synthetic rows of 55,000 users, each with a taste of their own and about four rows."""
    random, rows = np.random.default_rng(0), 260_000
    user, slot = random.integers(55_000, size=rows), random.integers(9, size=rows)
    logits = random.normal(-1, 1.3, 55_000)[user] + slot / 8
    return pd.DataFrame({"user_id": user, "slot": slot}), random.logistic(size=rows) < logits


def auc(visits, rows, **options):
    frame, clicks = visits
    model = CTRClassifier("ffm", settings={"trainer.threads": 1}, **options)
    model.fit(frame[:rows], clicks[:rows])
    return roc_auc_score(clicks[-30_000:], model.decision_function(frame[-30_000:]))


def test_more_rows_are_no_worse(visits):
    assert auc(visits, 225_000) > auc(visits, 220_000) - 0.005 > 0.66


def test_sgd_learns_rare_ids_from_many_rows(visits):
    assert auc(visits, 225_000, optimizer="sgd") > 0.66


def test_min_count_rises_only_as_far_as_the_vocabularies_need(monkeypatch):
    frame = pd.DataFrame({"ad_id": np.repeat(np.arange(100), np.arange(100) + 1)})
    monkeypatch.setattr(settings, "_MOST_VECTORS", 300)  # 30 tokens
    encoder = Encoder().fit(frame)
    assert (encoder.settings.min_count, encoder.feature_dict["ad_id"]["vocab_size"]) == (71, 32)
    assert np.array_equal(
        encoder.transform(frame)[0], Encoder(min_count=71).fit(frame).transform(frame)[0]
    )
    assert Encoder(min_count=2).fit(frame).feature_dict["ad_id"]["vocab_size"] == 101


def test_serial_numbers_are_ids_and_quantities_are_not():
    random = np.random.default_rng(0)
    popularity = random.permutation(1 / np.arange(1, 301))
    frame = pd.DataFrame(
        {
            "app": random.choice(300, 20_000, p=popularity / popularity.sum()),
            "views": random.geometric(0.02, 20_000),
            "cents": 50 * random.geometric(0.02, 20_000) - 1,
        }
    )
    roles = Encoder().fit(frame).settings
    assert (roles.categorical, roles.integer) == (["app"], ["views", "cents"])
