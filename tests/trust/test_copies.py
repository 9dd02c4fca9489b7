"""Copies of an event stay in one split. Rows that only look alike are left alone."""

import numpy as np
import pandas as pd
import pytest

from ctrbench import UserError, compare
from ctrbench.config.schema import DataSettings
from ctrbench.data.dataset import from_frame

TABLE = ("data=table", "data.label=click")
NARROW = ["click", "shop", "slot"]


def shuffled(*frames):
    return pd.concat(frames).sample(frac=1, random_state=0).reset_index(drop=True)


def with_ids(frame):
    return frame.assign(key=[f"{row * 7919 % 100_003:x}" for row in range(len(frame))])


def with_load_times(frame):
    return frame.assign(loaded=pd.Timestamp("2026-05-01") + pd.to_timedelta(frame.index // 50, "s"))


def joined(frame):
    """Each row meets three segments."""
    rows = frame.loc[frame.index.repeat(3)].reset_index(names="impression")
    return rows.assign(segment=rows.index * 7 % 20, segment_size=rows.index * 7 % 20 * 1.5)


def rounded(frame):
    return frame.assign(bid=frame.bid.astype("float32").astype(float))


COPIED = {
    "by a join": joined,
    "in three batches": lambda rows: shuffled(*(rows.assign(batch=name) for name in "abc")),
    "as float32": lambda rows: pd.concat([rows, rounded(rows)]),
    "four times": lambda rows: shuffled(*[rows] * 4),
    "under two ids": lambda rows: shuffled(rows, rows).reset_index(names="id"),
    "under random keys": lambda rows: with_ids(shuffled(rows, rows)),
    "loaded twice": lambda rows: with_load_times(shuffled(rows, rows)),
    "a tenth of them": lambda rows: shuffled(rows, rows[::10]),
    "only the clicks": lambda rows: with_ids(shuffled(rows, *[rows[rows.click == 1]] * 2)),
}


@pytest.mark.parametrize("copied", COPIED)
def test_no_event_is_in_two_splits(events, split, copied):
    rows = events(4000).assign(number=np.arange(4000) + 1)
    data = split(COPIED[copied](rows), weight="number")
    train, valid, test = (set(part.weights) for part in (data.train, data.valid, data.test))
    assert len(train) + len(valid) + len(test) == len(train | valid | test) == 4000
    assert len(test) > 150 and data.findings == []
    assert "rows are copies" in data.split["notes"][0]


@pytest.mark.parametrize("copied", ["four times", "under two ids"])
def test_copies_do_not_flatter_the_test_score(events, saved, train, optimism, copied):
    run = train(*TABLE, f"data.path={saved(COPIED[copied](events(10_000)))}", "data.test_share=0.4")
    assert abs(optimism(run, events(20_000, seed=1))) < 0.03
    assert "rows are copies" in run.summary


@pytest.mark.parametrize("order", [pd.concat, lambda loads: shuffled(*loads)])
def test_a_second_load_is_found_from_a_sample_of_a_large_table(events, order):
    rows = events(140_000)
    rows = order([rows.assign(batch="a"), rows.assign(batch="b")])
    data = from_frame(DataSettings(), rows.drop(columns="click"), rows.click)
    assert data.split["notes"][0].startswith("140,00")


def test_strong_effects_are_not_taken_for_copies(events, split):
    rows, random = events(12_000), np.random.default_rng(1)
    habits = random.random(len(rows)) < random.beta(0.15, 0.9, 6000)[rows.visitor_id]
    by_visitor = rows.assign(click=habits * 1, age=rows.visitor_id % 60, town=rows.visitor_id % 97)
    by_rule = rows[NARROW].assign(click=(rows.shop < "s2") * 1, page=rows.page_id % 30)
    leaky = rows.assign(score=rows.click * 2000 + rows.page_id)
    for frame in (by_visitor, by_rule.drop_duplicates(), leaky):
        assert split(frame).split["notes"] == []


def test_copies_do_not_narrow_a_comparisons_interval(events, saved, train):
    def width(rows):
        words = *TABLE, f"data.path={saved(rows)}", "data.test_share=0.4", "trainer.epochs=2"
        runs = train(*words, "model=lr"), train(*words, "model=lr", "data.ignore=[shop]")
        found = compare(*(run.path for run in runs))
        return (found.delta_auc_high - found.delta_auc_low).max()

    assert width(COPIED["four times"](events(3000))) > 0.75 * width(events(3000))


def test_copies_are_found_among_look_alikes_by_their_count(events, split):
    data = split(shuffled(*[events(3000)[NARROW]] * 3))
    for part in (data.train, data.test):
        rows = np.column_stack([part.ids, part.labels])
        assert not (np.unique(rows, axis=0, return_counts=True)[1] % 3).any()


@pytest.mark.parametrize("rows", [300, 1500, 30_000])
@pytest.mark.parametrize(("strength", "shift"), [(1, -1), (3, -1), (1, -5)])
def test_look_alikes_keep_the_plain_split(events, split, rows, strength, shift):
    frame = events(rows * (4 if shift < -1 else 1), 0, strength, shift)[NARROW].reset_index(
        names="id"
    )
    data = split(frame)
    assert data.fingerprint == split(frame, find_copies=False).fingerprint
    assert data.findings == data.split["notes"] == []


def test_look_alikes_are_scored_as_fresh_rows_are(events, saved, train, optimism):
    run = train(*TABLE, f"data.path={saved(events(30_000)[NARROW])}", "model=fm")
    assert abs(optimism(run, events(20_000, seed=1))) < 0.03


def test_rows_of_a_test_file_are_not_trained_on(events, split):
    rows = events(3000).assign(number=np.arange(3000) + 1)
    data = split(rows.reset_index(names="id"), test_path=rows[-500:], weight="number")
    assert len(data.test) == 500 and max(data.train.weights.max(), data.valid.weights.max()) == 2500
    with pytest.raises(UserError, match=r"training rows are copies of held-out rows.*find_copies"):
        split(rows, test_path=rows)


def test_validating_on_the_test_rows_is_named(events, split):
    (finding,) = split(events(2000), valid_path=events(500, 1), test_path=events(500, 1)).findings
    assert "500 of the 500 validation rows are also test rows" in finding
