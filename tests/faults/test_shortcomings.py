"""Runs that finish, but are worse than a constant or stopped too soon."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

from ctrbench.report.summary import summary
from ctrbench.runs.shortcomings import last_gain


@pytest.mark.parametrize(
    ("words", "key", "phrase"),
    [
        (["optimizer=sgd", "optimizer.lr=3000"], "worse_than_constant", "than a constant"),
        (["optimizer.lr=0.01"], "still_improving", "Still improving"),
    ],
)
def test_the_summary_and_every_format_say_so(command, train, words, key, phrase):
    good = summary(train("trainer.epochs=99", "optimizer.lr=0.5"))
    assert "constant" not in good and "improving" not in good
    assert phrase not in command("compare").out
    assert phrase in summary(run := train(*words))
    for format in ("table", "md"):
        assert phrase in " ".join(command("compare", "--format", format).out.split())
    found = json.loads(command("compare", "--format", "json", "--html", "page.html").out)
    assert [record["runs"] for record in found if record[key]] == [[str(run.path)]]
    assert phrase in Path("page.html").read_text()
    assert key in command("compare", "--format", "csv").out


@pytest.mark.parametrize(("rate", "tolerance"), [(1, 0.002), (0.5, 0.005)])
def test_the_constant_is_the_click_rate_before_sampling(train, clicks, rate, tolerance):
    run = train(f"data.negative_rate={rate}")
    labels = run.predictions("test")["label"]
    expected = log_loss(labels, np.full(len(labels), clicks.click.mean()))
    assert run.result["constant_logloss"]["test"] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("losses", "last_rate", "gain"),
    [
        ([0.5, 0.48, 0.47, 0.46], 1, 0.02),
        ([0.5, 0.48], 1, 0.02),
        ([0.005, 0.0048, 0.00479, 0.00478], 1, 0.00002),
        ([0.5, 0.48, 0.479995, 0.47999], 1, None),
        ([0.5, 0.48, 0.46, 0.47], 1, None),
        ([0.46, 0.5, 0.48, 0.45999], 1, None),
        ([0.5, 0.48, 0.47, 0.46], 0.01, None),
        ([0.5], 1, None),
    ],
)
def test_only_a_gain_that_more_epochs_could_continue_counts(losses, last_rate, gain):
    history = [{"epoch": n / 2, "lr": 1, "valid_logloss": x} for n, x in enumerate(losses, 1)]
    history[-1]["lr"] = last_rate
    assert last_gain(history, "logloss") == pytest.approx(gain)
