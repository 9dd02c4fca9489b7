import json
import shutil
from pathlib import Path

import pytest

from ctrbench.runs.folder import RunFolder


def test_the_field_and_the_pair_that_set_the_label_come_first(command, run):
    found = json.loads(command("importance", run, "--format", "json", "--plot", "p.svg").out)
    fields = {row["field"]: row for row in found["fields"]}
    assert next(iter(fields)) == "site"
    assert fields["site"]["logloss_increase"] > 0.3 > fields["site"]["logloss_increase_std"] > 0
    for name in ("noise", "price", "tags"):
        assert abs(fields[name]["logloss_increase"]) < 0.02
    assert found["pairs"][0]["fields"] == ["ad", "user"]
    assert found["rows"] == RunFolder(run).result["metrics"]["valid"]["rows"]
    assert "<svg" in Path("p.svg").read_text()


def test_without_its_data_a_run_asks_for_a_file_and_takes_one(command, train, test_file):
    copy = RunFolder(shutil.copytree(train("model=fm", "trainer.epochs=1"), "copy"))
    for path in ("gone.csv", str(test_file)):
        copy.write_config(copy.config | {"data": copy.config["data"] | {"path": path}})
        assert "importance RUN FILE" in command("importance", "copy").err
    out = command("importance", "copy", test_file, "--rows", "300").out
    assert "300 rows" in out
    assert out.splitlines()[3].startswith("site")
    assert Path("copy/importance.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("words", ["--repeats 1", "--rows 0", "--plot plot.txt"])
def test_impossible_options_are_refused(command, run, words):
    assert command("importance", run, *words.split()).status == 2
