import runpy
from pathlib import Path


def test_the_page_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "settings_page.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "run: .venv/bin/python scripts/settings_page.py"
    assert "| `trainer.patience` | `null` | Stop after" in written
