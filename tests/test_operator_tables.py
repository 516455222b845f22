import runpy
from pathlib import Path

TOOL = runpy.run_path(str(Path(__file__).parents[1] / "tools/operator_tables.py"))


def test_the_page_is_current():
    text = TOOL["PAGE"].read_text(encoding="utf-8")
    assert TOOL["current_page"]() == text, "run `python tools/operator_tables.py`"
