import subprocess
import sys

import pandas as pd

from ctrbench.report.text import aligned

CLEAR = "\x1b[2J"


def test_cells_line_up_without_their_control_characters():
    lines = aligned([["name", "n"], [f"a{CLEAR}\nb", "1"], ["클릭", "22"]], left={0})
    assert lines == ["name      n", "a [2J b   1", "클릭     22"]


def test_no_column_name_steers_the_terminal_in_the_report_of_inspect(tmp_path):
    columns = {
        "click": [0, 1, 0] * 200,
        f"site{CLEAR}": ["a", "b", "c", "d"] * 150,
        f"leak{CLEAR}": ["x", "y", "x"] * 200,
        f"same{CLEAR}": "z",
    }
    pd.DataFrame(columns).to_csv(tmp_path / "rows.csv", index=False)
    command = ["ctrbench", "inspect", "data=table", "data.path=rows.csv", "data.label=click"]
    report = subprocess.check_output([sys.executable, "-m", *command], cwd=tmp_path, text=True)
    assert "\x1b" not in report
    for part in ("site [2J", "Left out: same [2J", "may leak the label"):
        assert part in report
