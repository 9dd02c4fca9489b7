"""A warm start is measured on rows that its parent never saw, and beside that parent."""

import numpy as np
import pandas as pd
import pytest

import ctrbench

TABLE = ("data=table", "data.label=click")
QUICK = ("model=fm", "trainer.epochs=2")


def numbered(rows):
    """As a weight that hardly differs from 1, a row's number reaches the saved predictions."""
    return rows.assign(number=1 + np.arange(len(rows)) / 2**16)


def held_out(run):
    weights = [run.predictions(split)["weight"] for split in ("valid", "test")]
    return set(np.round((np.concatenate(weights) - 1) * 2**16).astype(int))


@pytest.mark.parametrize("kind", ["in order", "shuffled, under new ids", "narrow"])
def test_no_held_out_row_trained_an_ancestor(events, saved, train, kind):
    rows = numbered(events(9000)[["click", "shop", "slot"]] if kind == "narrow" else events(9000))
    trained, words = set(), [*TABLE, "data.weight=number"]
    for day in range(3):
        window = rows[day * 1000 :][:7000]
        if kind.startswith("shuffled"):
            window = window.sample(frac=1, random_state=day).assign(id=range(7000))
        run = train(*words, *QUICK, f"data.path={saved(window, f'{day}.csv')}")
        assert not held_out(run) & trained and len(held_out(run)) > 400
        trained |= set(window.index) - held_out(run)
        words = [f"init_from={run.path}"]


REWRITTEN = {
    "in cents": lambda rows: rows.assign(bid=(rows.bid * 100).round()),
    "as float32": lambda rows: rows.assign(bid=rows.bid.astype("float32").astype(float)),
    "blanked": lambda rows: rows.assign(shop=""),
}


@pytest.mark.parametrize("how", REWRITTEN)
def test_the_parents_rows_are_known_with_a_column_rewritten(events, saved, train, how):
    rows = numbered(events(7000))
    parent = train(*TABLE, *QUICK, "data.weight=number", f"data.path={saved(rows[:5000])}")
    later = saved(REWRITTEN[how](rows[1000:]), "later.csv")
    child = train(*QUICK, f"init_from={parent.path}", f"data.path={later}")
    assert len(held_out(child)) > 1000
    assert {row for row in held_out(child) if row < 5000} <= held_out(parent)


def test_new_events_of_the_same_ids_are_not_the_parents(events, saved, train):
    rows = events(5000)
    parent = train(*TABLE, *QUICK, f"data.path={saved(rows)}")
    again = events(5000, 1).assign(visitor_id=rows.visitor_id, page_id=rows.page_id)
    child = train(*QUICK, f"init_from={parent.path}", f"data.path={saved(again, 'again.csv')}")
    assert child.result["split"]["notes"] == []


def test_a_rolling_window_does_not_flatter_the_score(events, saved, train, optimism, command):
    rows = events(32_000)
    parent = train(*TABLE, f"data.path={saved(rows[:28_000], 'first.csv')}")
    second = f"data.path={saved(rows[4000:], 'second.csv')}"
    child = train(second, f"init_from={parent.path}")
    assert abs(optimism(child, events(20_000, seed=1))) < 0.03
    cold = train(*TABLE, second)
    assert "better" not in set(ctrbench.compare(child.path, cold.path).verdict)


def test_the_parents_settings_and_times_hold(events, saved, train):
    rows = events(6000).assign(period=np.arange(6000) // 500).sample(frac=1, random_state=0)
    rows["click"] = rows.click.map({1: "buy", 0: "skip"})
    words = "data.time=period", "data.positive=buy", "data.group=shop"
    parent = train(*TABLE, *QUICK, *words, f"data.path={saved(rows[rows.period < 10])}")
    child = train(*QUICK, f"init_from={parent.path}", f"data.path={saved(rows, 'more.csv')}")
    assert child.result["split"]["ranges"]["test"] == ["11", "11"]
    assert "group_auc" in child.result["metrics"]["test"]


def test_the_parent_is_shown_and_kept_where_training_only_harms(events, saved, train):
    parent = train(*TABLE, *QUICK, f"data.path={saved(events(5000))}")
    child = train(*QUICK, f"init_from={parent.path}", "optimizer.table_lr=30")
    found = child.result
    assert found["best_epoch"] == 0
    assert found["metrics"]["test"] == pytest.approx(parent.result["metrics"]["test"])
    assert found["parent_metrics"]["test"] == pytest.approx(found["metrics"]["test"])
    assert "parent, test" in child.summary


def test_a_new_column_is_refused_unless_it_is_left_out(events, saved, train, command):
    parent = train(*TABLE, *QUICK, f"data.path={saved(events(2000))}")
    later = events(2000, 1).assign(region=list("ab") * 1000, row=range(2000))
    words = *QUICK, f"init_from={parent.path}", f"data.path={saved(later, 'later.csv')}"
    done = command(*words)
    assert done.status == 2 and "no field for 'region'," in done.err
    assert train(*words, "data.ignore=[region]").result["fields"] == parent.result["fields"]


@pytest.mark.parametrize("encoding", ["interpolated", "buckets"])
def test_numbers_that_have_moved_are_learned(saved, train, encoding):
    def rows(low, seed):
        random = np.random.default_rng(seed)
        price = random.integers(low, low + 100, 8000)
        clicks = random.random(8000) < (price - low) / 100
        return pd.DataFrame({"click": clicks * 1, "price": price, "other": random.random(8000)})

    first = f"data.path={saved(rows(0, 0))}", f"data.numeric_encoding={encoding}"
    parent = train(*TABLE, "model=lr", *first)
    later = pd.concat([rows(500, 1), rows(50, 2)[:500]])
    words = "model=lr", f"init_from={parent.path}", f"data.path={saved(later, 'later.csv')}"
    child = train(*words)
    assert (
        child.result["metrics"]["test"]["auc"]
        > 0.75
        > child.result["parent_metrics"]["test"]["auc"]
    )
    untouched = train(*words, "optimizer.lr=1e-12")
    scores = [ctrbench.load(run.path).predict(later) for run in (parent, untouched)]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_test_file_that_trained_the_parent_is_refused(events, saved, train, command):
    old = saved(events(2000))
    parent = train(
        *TABLE,
        *QUICK,
        f"data.path={old}",
        f"data.valid_path={saved(events(300, 1), 'v.csv')}",
        f"data.test_path={saved(events(300, 2), 't.csv')}",
    )
    new = f"data.path={saved(events(2000, 3), 'new.csv')}"
    done = command(*QUICK, f"init_from={parent.path}", new, f"data.test_path={old}")
    assert done.status == 2 and "2,000 test rows trained the parent run" in done.err
