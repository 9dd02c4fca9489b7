"""Text for a CSV file that a spreadsheet may open."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^[\x00- ]*(=|[-+@]\d*\D)"  # signed ids are common, and are let through at once
# Keys that only start like a formula: a signed number, or one word behind the sign.
_KEY = r"^ *([-+]?[\d.,]+([eE][-+]?\d+)?%?|[-+][\pL\pN_.]*|-+|@[\pL\pN_.-]*) *$"
_REFERENCE = r"^ *[-+][A-Za-z]{1,3}\d+ *$"  # a word, but -A1 would read another cell


def defused(cells: pa.StringArray) -> pa.StringArray:
    """With a leading ' on each cell that a spreadsheet would run, and the others as they are."""
    suspects = pc.match_substring_regex(cells, _FORMULA)
    if not suspects.true_count:
        return cells
    found = cells.filter(suspects)
    is_key = pc.and_not(*(pc.match_substring_regex(found, p) for p in (_KEY, _REFERENCE)))
    marked = pc.utf8_replace_slice(found, 0, 0, "'")
    return pc.replace_with_mask(cells, suspects, pc.if_else(is_key, found, marked))


def defused_row(cells: Iterable[str]) -> list[str]:
    return defused(pa.array(cells, pa.string())).to_pylist()
