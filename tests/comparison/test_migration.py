import shutil
from pathlib import Path

import pytest

from ctrbench.report.comparison import compare
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.migration import upgraded

STORED = Path(__file__).parents[1] / "inference" / "stored" / "format-1"


@pytest.mark.parametrize(
    ("model", "shorthands"),
    [
        ("xdeepfm", {"model.H_size_list": {"model.cin_depth": 3, "model.cin_width": [3, 2, 2]}}),
        ("ffm", {}),
    ],
)
def test_a_stored_run_gains_its_shorthands(model, shorthands):
    folder = RunFolder(STORED / model)
    assert folder.result["shorthands"] == shorthands


def test_layers_of_equal_width_have_one_width():
    found = upgraded({"status": "failed"}, {"model": {"H_size_list": [16, 16]}}, [])["shorthands"]
    assert found == {"model.H_size_list": {"model.cin_depth": 2, "model.cin_width": 16}}


def test_a_stored_run_is_found_by_its_depth_and_left_as_it_is(tmp_path):
    runs = shutil.copytree(STORED, tmp_path / "runs")

    def contents():
        return {file: file.read_bytes() for file in runs.glob("*/*")}

    before = contents()
    frame = compare(runs, baseline="cin_depth=3")
    assert frame.model[frame.verdict == "baseline"].tolist() == ["xdeepfm"]
    assert contents() == before
