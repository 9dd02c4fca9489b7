"""A column that knows the label is named, and an honest one is not."""

import re

import numpy as np
import pytest


def by_visitor(rows, how):
    return rows.groupby("visitor_id").click.transform(how)


def after_click(rows, share):
    return rows.click * (np.random.default_rng(1).random(len(rows)) < share)


LEAKS = {
    "a copy": lambda rows: rows.click,
    "a rate over all rows": lambda rows: by_visitor(rows, "mean"),
    "a smoothed rate": lambda r: ((by_visitor(r, "sum") + 3) / (by_visitor(r, "size") + 10)).round(
        4
    ),
    "a count of clicks": lambda rows: by_visitor(rows, "sum") * 1.5,
    "a rate of larger groups": lambda r: r.groupby(r.page_id).click.transform("mean").mul(100),
    "a small count": lambda rows: by_visitor(rows, "sum"),
    "a running count": lambda rows: by_visitor(rows, "cumsum"),
    "a rate of pairs": lambda r: r.groupby(["shop", "slot"]).click.transform("mean").round(4),
    "a rate of a dropped id": lambda rows: rows.groupby(
        rows.index // 9 + rows.index // 31
    ).click.transform("mean"),
    "a way to leave": lambda rows: rows.slot.mask(after_click(rows, 0.6) > 0, "landing"),
    "a dwell time": lambda rows: after_click(rows, 0.8) * (rows.bid * 7).round(1),
    "a purchase": lambda rows: after_click(rows, 0.1),
    "a landing page": lambda rows: rows.shop.where(after_click(rows, 0.5) > 0),
    "a reason to skip": lambda rows: rows.slot.where((rows.click == 0) & (rows.bid > 4)),
    "a noisy duration": lambda r: r.click * 2.2 + np.random.default_rng(2).normal(size=len(r)),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_named_with_what_hangs_on_it(events, split, leak):
    rows = events(20_000)
    (finding,) = split(rows.assign(extra=LEAKS[leak](rows))).findings
    assert finding.startswith("column 'extra' may leak the label")
    with_it, without = map(float, re.search(r"falls from (\S+) to (\S+) without", finding).groups())
    assert with_it > without > 0.65


def test_honest_columns_are_not_named(events, split):
    rows, earlier = events(20_000), events(20_000, seed=3)
    rates = earlier.groupby("visitor_id").click.mean()
    rows = rows.assign(
        earlier_rate=rows.visitor_id.map(rates),
        visits=by_visitor(rows, "size"),
        earlier_clicks=by_visitor(rows, "cumsum") - rows.click,
        shop_rate=rows.shop.map(earlier.groupby("shop").click.mean()),
        age=rows.visitor_id % 60 + 0.5,
        rare_flag=(rows.page_id < 10) * 1,
    )
    assert split(rows).findings == []


def test_inspect_gives_each_fields_auc_and_claims_no_proof(events, saved, command):
    out = command(
        "inspect", "data=table", "data.label=click", f"data.path={saved(events(9000))}"
    ).out
    aucs = {name: float(auc) for name, auc in re.findall(r"(?m)^(\w+) .*% +(0\.\d+)$", out)}
    assert aucs["shop"] > 0.62 and abs(aucs["page_id"] - 0.5) < 0.06
    assert "does not rule one out" in out and "Split at random." in out
