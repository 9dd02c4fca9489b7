"""Counts and click rates help a model, and never show a row its own label."""

import json

import numpy as np
import pandas as pd
import pytest

import ctrbench

TABLE = ("data=table", "data.label=click")


@pytest.fixture(scope="module")
def tastes():
    """Synthetic clicks that follow each visitor's taste for each shop, and nothing else."""

    def drawn(rows, seed=0):
        random = np.random.default_rng(seed)
        visitor, shop = random.integers(60, size=(2, rows))
        logits = np.random.default_rng(99).normal(-1, 2, (60, 60))[visitor, shop]
        columns = {
            "visitor_id": visitor,
            "shop_id": shop,
            "slot_id": random.integers(40, size=rows),
        }
        return pd.DataFrame({"click": (random.logistic(size=rows) < logits) * 1} | columns)

    return drawn


def statistics(data, name, split="train"):
    """The ids and values of one field."""
    start = 0
    for field in data.encoder.fields:
        if field.name == name:
            rows = getattr(data, split)
            return np.hstack([rows.ids[:, start : start + 2], rows.values[:, start : start + 2]])
        start += field.width
    raise KeyError(name)


def test_the_pair_that_matters_is_chosen_and_serves_even_a_linear_model(tastes, saved, command):
    words = *TABLE, f"data.path={saved(tastes(30_000))}", "model=lr", "trainer.threads=1"
    done = command(*words, "data.statistics=pairs", "outputs=pairs")
    assert "Pairs with statistics: visitor_id*shop_id\n" in done.err
    command(*words, "data.statistics=fields", "outputs=fields")
    command(*words, "data.crosses=[[shop_id,VISITOR_ID]]", "outputs=cross")
    pairs, fields, cross = (ctrbench.compare(o).test_auc[0] for o in ("pairs", "fields", "cross"))
    assert min(pairs, cross) > 0.78 and fields < 0.6


def test_a_cross_of_an_absent_field_is_refused(tastes, saved, command):
    done = command(*TABLE, f"data.path={saved(tastes(500))}", "data.crosses=[[shop_id,slot]]")
    assert done.status == 2 and "has no column 'slot'" in done.err


@pytest.mark.parametrize("ordered", [False, True])
def test_a_rows_label_never_reaches_its_own_statistics_or_its_copys(events, split, ordered):
    rows = events(1500).assign(shop=lambda rows: rows.page_id % 100, slot="x")
    settings = {"statistics": "fields", "ordered_statistics": ordered, "categorical": ["shop"]}
    later = {"valid_path": events(300, 1), "test_path": events(300, 2)}

    def seen(frame):
        return statistics(split(pd.concat([frame] * 2), **settings, **later), "rate(shop)")

    before = seen(rows)
    for row in (0, 700, 1499):
        other = rows.click.isin([1 - rows.click[row]]) & (rows.shop != rows.shop[row])
        swapped = rows.copy()  # two labels, so that the overall rate stays as it is
        swapped.loc[[row, other.idxmax()], "click"] ^= 1
        after = seen(swapped)
        np.testing.assert_array_equal(after[[row, row + 1500]], before[[row, row + 1500]])
        assert ordered or (after != before).any()


@pytest.mark.parametrize("dated", [True, False])
def test_under_a_split_by_time_a_row_sees_only_earlier_ones(split, dated):
    random = np.random.default_rng(0)
    ad = np.arange(6000) // 60 + random.integers(20, size=6000)
    rows = pd.DataFrame(
        {"click": random.integers(2, size=6000), "ad_id": ad, "x": random.random(6000)}
    )
    rows = rows.assign(day=rows.index // 100) if dated else rows

    def seen(frame):
        later = {"valid_path": frame[5000:5500], "test_path": frame[5500:]}
        return statistics(split(frame[:5000], statistics="fields", **later), "rate(ad_id)")

    changed = rows.copy()
    changed.loc[3000:4999, "click"] = rows.click[3000:5000].to_numpy()[::-1]
    np.testing.assert_array_equal(seen(changed)[:3000], seen(rows)[:3000])
    assert (seen(changed) != seen(rows)).any()


def test_tallies_follow_weights_and_undo_the_sampling_of_negatives(events, split):
    rows = events(40_000).assign(shop=lambda rows: rows.page_id % 40)
    rows["w"] = np.where(rows.click, 3, 1)
    for settings, odds in (({"ignore": ["w"], "negative_rate": 0.2}, 1), ({"weight": "w"}, 3)):
        data = split(rows, statistics="fields", categorical=["shop"], **settings)
        (field,) = (field for field in data.encoder.fields if field.name == "rate(shop)")
        count, clicks = field.arrays["tallies"].sum(0)
        assert count == pytest.approx(32_000, rel=0.03)
        expected = odds * rows.click.mean() / (1 - rows.click.mean())
        assert clicks / (count - clicks) == pytest.approx(expected, rel=0.04)


def test_shuffled_labels_teach_nothing(events, saved, train):
    rows = events(40_000)
    rows["click"] = np.random.default_rng(0).permutation(rows.click)
    words = "data.statistics=pairs", "model=ffm", "trainer.epochs=1", "data.test_share=0.3"
    run = train(*TABLE, f"data.path={saved(rows)}", *words)
    rate = rows.click.mean()
    constant = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert run.result["metrics"]["test"]["auc"] == pytest.approx(0.5, abs=0.015)
    assert np.mean([entry["train_loss"] for entry in run.history]) > constant - 0.001


def test_every_use_of_a_run_sees_the_same_statistics(tastes, saved, train, command):
    test = tastes(2000, 1)
    paths = f"data.path={saved(tastes(20_000))}", f"data.test_path={saved(test, 'test.csv')}"
    words = "model=ffm", "data.statistics=pairs", "data.crosses=[[slot_id,shop_id]]"
    run = train(*TABLE, *paths, *words, "trainer.epochs=2")
    recorded = run.predictions("test")["probability"]
    np.testing.assert_allclose(ctrbench.load(run.path).predict(test), recorded, atol=1e-6)
    found = json.loads(command("evaluate", run.path, "test.csv", "--format", "json").out)
    assert found["logloss"] == pytest.approx(run.result["metrics"]["test"]["logloss"])
    found = json.loads(command("importance", run.path, "--format", "json").out)
    assert found["fields"][0]["field"] == "rate(visitor_id*shop_id)"
    assert "rate(slot_id)" not in {row["field"] for row in found["fields"]}

    import onnxruntime

    assert command("export", run.path, "--onnx", "model.onnx").status == 0
    ids, values = ctrbench.Encoder.load("model.onnx.encoder").transform(test)
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(None, {"ids": ids, "values": values})
    np.testing.assert_allclose(scores, recorded, atol=1e-5)
    assert command("refit", run.path).status == 0


def test_a_warm_start_scores_as_its_parent_did(tastes, saved, train):
    rows, test = tastes(12_000), tastes(1000, 1)
    words = "model=ffm", "trainer.epochs=1", f"data.test_path={saved(test, 'test.csv')}"
    parent = train(*TABLE, *words, "data.statistics=pairs", f"data.path={saved(rows[:8000])}")
    frozen = [f"optimizer.{rate}=1e-12" for rate in ("lr", "table_lr", "linear_lr")]
    later = f"data.path={saved(rows[4000:], 'next.csv')}"
    child = train(*words, *frozen, f"init_from={parent.path}", later)
    scores = (ctrbench.load(run.path).predict(test) for run in (parent, child))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_rows_that_trained_a_parent_do_not_see_their_labels_in_its_child(events, saved, train):
    rows = events(9000).assign(click=np.random.default_rng(0).integers(2, size=9000))
    words = "model=lr", "trainer.epochs=3", "data.min_count=1000"
    run = train(*TABLE, *words, "data.statistics=fields", f"data.path={saved(rows[:3000])}")
    for end in (6000, 9000):
        run = train(*words, f"init_from={run.path}", f"data.path={saved(rows[:end], 'next.csv')}")
        assert run.history[-1]["train_loss"] > np.log(2) - 0.01


def test_a_file_sorted_by_label_is_not_taken_to_be_in_time_order(split):
    random = np.random.default_rng(0)
    user = random.zipf(1.3, 5000) % 2000
    rows = pd.DataFrame({"click": random.random(5000) < 0.4, "user_id": user, "x": user % 7})
    later = {"valid_path": rows[4000:4900], "test_path": rows[4900:]}
    for ascending in (True, False):
        ordered = rows[:4000].sort_values(["click", "user_id"], ascending=[True, ascending])
        data = split(ordered, statistics="fields", **later)
        unseen = statistics(data, "rate(user_id)")[:, 0] == 0
        assert data.train.labels[unseen].mean() == pytest.approx(0.4, abs=0.06)


def test_a_column_with_an_added_fields_name_is_refused(tastes, saved, command):
    rows = tastes(500).assign(**{"rate(shop_id)": np.arange(500) % 7})
    done = command(*TABLE, f"data.path={saved(rows)}", "data.statistics=fields")
    assert done.status == 2 and "'rate(shop_id)' has the name of a field" in done.err


def test_an_encoder_for_ones_own_loop_refuses_statistics(events):
    with pytest.raises(ctrbench.UserError, match="own labels"):
        ctrbench.Encoder(label="click", statistics="fields").fit(events(100))
