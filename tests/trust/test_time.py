"""Where events have times, no training row is later than a held-out one."""

import numpy as np
import pandas as pd
import pytest

from ctrbench import UserError

START = pd.Timestamp("2026-02-01")


@pytest.fixture
def days(events):
    """Ten days of 200 rows, shuffled. As a weight, `nth` tells a split's days."""
    rows = events(2000).assign(nth=np.arange(2000) // 200 + 1)
    return rows.assign(date=START + pd.to_timedelta(rows.nth - 1, "D")).sample(
        frac=1, random_state=0
    )


def days_of(data):
    return [sorted(set(part.weights.astype(int))) for part in (data.train, data.valid, data.test)]


def test_ads_that_live_two_days_do_not_flatter_the_score(events, saved, train, optimism):
    rows, random = events(30_000, strength=0), np.random.default_rng(1)
    rows["shown_at"] = START + pd.to_timedelta(rows.index * 40, "s")
    rows["ad"] = rows.index // 900 * 8 + random.integers(16, size=len(rows))
    logits = random.normal(-1, 1.3, 300)[rows.ad] + (rows.shop < "s2")
    rows = rows.assign(
        click=(random.logistic(size=len(rows)) < logits) * 1, ad="a" + rows.ad.astype(str)
    )
    run = train("data=table", "data.label=click", f"data.path={saved(rows[:24_000])}")
    assert optimism(run, rows[24_000:]) < 0.03
    assert "Split by time; times in 'shown_at':\n  train  2026-02-01 to 2026-02-09" in run.summary


@pytest.mark.parametrize("name", ["date", "eventDate", "dt", "created_at", "날짜"])
def test_the_events_time_is_found(days, split, name):
    signed_up = START - pd.to_timedelta(days.visitor_id % 400, "D")
    rows = days.rename(columns={"date": name}).assign(signup_date=signed_up)
    assert days_of(split(rows, weight="nth")) == [[1, 2, 3, 4, 5, 6, 7, 8], [9], [10]]


def test_a_counter_of_days_serves_if_the_file_follows_it(days, split):
    rows = days.drop(columns="date").assign(day=days.nth)
    assert days_of(split(rows.sort_values("day"), weight="nth"))[2] == [10]
    assert split(rows, weight="nth").split["method"] == "random"


@pytest.mark.parametrize("name", ["signup_date", "registeredOn", "created_at", "가입일"])
def test_a_date_of_the_user_is_not_the_events(events, split, name):
    rows = events(4000)
    rows[name] = START - pd.to_timedelta(rows.visitor_id * 7 % 300, "D")
    assert split(rows).split["method"] == "random"


def test_random_gives_the_plain_split_and_still_tells_the_times(days, split):
    data, plain = split(days, split="random"), split(days.drop(columns="date"))
    np.testing.assert_array_equal(data.test.ids[:, :2], plain.test.ids[:, :2])
    assert data.split["ranges"]["test"] == ["2026-02-01", "2026-02-10"]
    with pytest.raises(UserError, match=r"name it in data\.time"):
        split(days.drop(columns="date"), split="time")


@pytest.mark.parametrize(
    ("settings", "valid", "test"),
    [
        ({"valid_share": 0.2, "test_share": 0.3}, [6, 7], [8, 9, 10]),
        ({"valid_from": "2026-02-05", "test_from": "2026-02-09"}, [5, 6, 7, 8], [9, 10]),
        ({"test_from": "2026-02-08"}, [7], [8, 9, 10]),
        ({"valid_from": "2026-02-07"}, [7, 8], [9, 10]),
    ],
)
def test_shares_and_cut_offs(days, split, settings, valid, test):
    assert days_of(split(days, weight="nth", **settings)) == [list(range(1, valid[0])), valid, test]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_from": "2027-01-01"}, "run from 2026-02-01 to 2026-02-10"),
        ({"valid_from": "2026-02-09", "test_from": "2026-02-05"}, "in this order"),
        ({"test_from": "soon"}, "use a time such as 2026-02-10"),
        ({"test_from": "2026-02-09", "test_share": 0.2}, "give one"),
        ({"valid_share": 0.5, "test_share": 0.5}, "no rows to train on"),
    ],
)
def test_impossible_shares_and_cut_offs_are_refused(days, split, settings, message):
    with pytest.raises(UserError, match=message):
        split(days, **settings)


@pytest.mark.parametrize("named", [{}, {"time": "date"}])
def test_days_after_a_held_out_file_are_not_trained_on(days, split, named):
    others, seventh = days[days.nth != 7], days[days.nth == 7]
    data = split(others, test_path=seventh, weight="nth", **named)
    assert days_of(data) == [[1, 2, 3, 4, 5], [6], [7]]
    assert data.split["notes"] == [
        "600 training rows are left out: they are not before the test rows."
    ]
    data = split(others, valid_path=seventh, weight="nth", **named)
    assert days_of(data) == [[1, 2, 3, 4, 5, 6], [7], [10]]
    with pytest.raises(UserError, match="run until 2026-02-09, past the first validation row"):
        split(others[others.nth < 10], valid_path=seventh, test_path=days[days.nth == 10], **named)


def test_files_that_share_their_period_are_refused_or_named(days, split):
    (finding,) = split(days[:1500], test_path=days[1500:]).findings
    assert "same period" in finding
    assert split(days[:1500], test_path=days[1500:], split="random").findings == []
    with pytest.raises(UserError, match="same period"):
        split(days[:1500], test_path=days[1500:], time="date")


def test_a_last_day_of_twelve_rows_is_not_the_whole_test_set(days, split):
    rows = pd.concat([days[days.nth < 5], days[days.nth == 5][:12]])
    assert days_of(split(rows, weight="nth")) == [[1, 2], [3], [4, 5]]
    assert days_of(split(days[days.nth < 3], weight="nth")) == [[1], [2], [2]]


@pytest.mark.parametrize("absent", ["", "9999-12-31", "1970-01-01"])
@pytest.mark.parametrize("order", ["by time", "by time, absent last", "none"])
def test_rows_without_a_time_stay_in_every_split(days, split, absent, order):
    lacks = (days.click == 1) & (days.page_id < 800)
    rows = days.assign(date=days.date.astype(str).mask(lacks, absent), lacks=lacks)
    keys = {"by time": ["nth"], "by time, absent last": ["lacks", "nth"], "none": ["visitor_id"]}
    data = split(rows.sort_values(keys[order], kind="stable").drop(columns="lacks"), weight="nth")
    assert len(data.train) + len(data.valid) + len(data.test) == 2000
    assert data.split["ranges"]["test"] == ["2026-02-10", "2026-02-10"]
    assert abs(data.test.labels.mean() - days.click.mean()) < 0.07
    how = "go with the next row in the file" if order == "by time" else "are split at random"
    assert data.split["notes"] == [f"{lacks.sum()} rows have no time, and {how}."]


@pytest.fixture
def log(events):
    """A row every ten minutes, in order."""
    return events(2000).assign(ts=START + pd.to_timedelta(np.arange(2000) * 600, "s"))


@pytest.mark.parametrize("name", ["searched_at", "event_start_time", "auction_end_time", "start"])
def test_the_time_that_orders_the_file_wins(log, split, name):
    rows = log.assign(flight_time=log.ts + pd.to_timedelta(log.page_id * 3001, "s"))
    assert split(rows.rename(columns={"ts": name})).split["time"] == name


def test_the_day_of_a_load_does_not_win_by_its_order(log, split):
    rows = log.sample(frac=1, random_state=0).assign(loaded=["2026-03-01", "2026-03-02"] * 1000)
    assert split(rows.sort_values("loaded", kind="stable")).split["time"] == "ts"


def test_a_time_that_is_passed_over_is_named(log, split):
    rows = log.assign(signup_time=log.ts, ts=log.ts.where(log.page_id < 500))
    found = split(rows).split
    (note,) = found["notes"]
    assert found["method"] == "random" and "'signup_time' (its name" in note
    assert "% of the rows have no time in it)" in note
    assert split(rows, split="random").split["notes"] == []


def test_year_month_and_day_are_one_time(log, split):
    dates = (log.ts + pd.Timedelta(days=20)).dt
    rows = log.drop(columns="ts").assign(year=dates.year, month=dates.month, day=dates.day)
    assert split(rows).split["ranges"]["test"][1] == "2026-03-06"
    assert split(rows.sample(frac=1, random_state=0)).split["method"] == "random"


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S.%f UTC",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d-%H",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_the_spellings_of_logs_are_read(log, split, spelling):
    rows = log.assign(ts=log.ts.dt.floor("h"))
    data, plain = split(rows.assign(ts=rows.ts.dt.strftime(spelling))), split(rows)
    assert data.split == plain.split
    np.testing.assert_array_equal(data.test.ids, plain.test.ids)


@pytest.mark.parametrize(
    "names", [("train", "holdout"), ("train_1", "Held-Out"), ("trainset", "dev"), ("day_1", "test")]
)
def test_a_held_out_file_in_the_folder_is_not_trained_on(events, saved, command, names):
    for seed, name in enumerate(names):
        saved(events(300, seed), f"logs/{name}.csv")
    done = command("data=table", "data.path=logs", "data.label=click")
    assert done.status == 2 and f"{names[1]}.csv, whose rows would be trained on" in done.err


def test_rows_without_a_group_are_not_one_group(events, saved, train):
    rows = events(3000).assign(visitor=lambda rows: "v" + (rows.page_id % 50).astype(str))
    rows.loc[::2, "visitor"] = None
    words = "data=table", "data.label=click", "data.group=visitor", "model=lr", "trainer.epochs=1"
    groups = train(*words, f"data.path={saved(rows)}").predictions("test")["group"]
    assert np.unique(groups, return_counts=True)[1].max() < 15
