"""Cells as numbers, in the ways that programs and spreadsheets write them."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrbench.data.cells import BadCell, Row, as_text, buffers, keys, matches, shown, trimmed
from ctrbench.jit import compiled

# These can be tokens, but never numbers or times, so there they need no `data.missing`.
NO_VALUE = r"(?i)^(n/?a|#n/a|<na>|nan|nat|null|none|nil|\\N|\?|-+|–|—|\.|0000-00-00( 00:00:00)?)$"

_UNITS = r"^\p{Sc}\s*|[\s\p{Zs}]*[\p{Sc}%]$"
_MARKS = {"point": (".", r"[,'’\p{Zs}]"), "comma": (",", r"[.'’\p{Zs}]")}  # decimal, thousands


def numbers(
    array: pa.Array, decimal: str | None = None, missing: Sequence[str] = (), strict: bool = True
) -> np.ndarray:
    """float64, NaN where missing. A cell that is no number is refused, or NaN if not `strict`.

    `decimal` settles cells such as "1,234"; cells that only the other mark can read get that one.
    """
    if not missing and (pa.types.is_integer(array.type) or array.type == pa.float64()):
        return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = as_text(array)
    values = np.empty(len(text))
    if not missing and _read_integers(*buffers(text), values):
        return values
    is_written = array.type in (pa.string(), pa.large_string())
    if is_written and decimal is None:
        decimal = decimal_mark(text, missing)
    if decimal != "comma" or not is_written:
        with suppress(pa.ArrowInvalid):
            return _cast(text, missing)
    text = present(text, missing)
    _, values, bad = _best_reading(text, decimal)
    if strict and bad.any():
        raise BadCell(
            bad.argmax(),
            f"holds {shown(text, bad.argmax())}, which is not a number; correct it, list it in "
            "data.missing, or name the column in data.categorical",
        )
    return values


def present(array: pa.Array, missing: Sequence[str]) -> pa.StringArray:
    """Trimmed text, null wherever a column of numbers or times has no value."""
    text = trimmed(array, missing)
    return pc.if_else(pa.array(matches(text, NO_VALUE)), None, text)


def decimal_mark(array: pa.Array, missing: Sequence[str]) -> str | None:
    """The mark that a column's cells use, or None if they show none."""
    text = as_text(array)
    content = buffers(text)[1]
    if not (content == ord(",")).any():
        if not (content == ord(".")).any():
            return None
        if matches(text, r"\.(\d\d?|\d{4,})$").any():  # the usual case, settled cheaply
            return "point"
    text = present(text, missing)
    # No program writes decimals as "2.500" beside "750"; one that groups thousands does.
    grouped, whole = matches(text, r"^-?[1-9]\d{0,2}\.\d{3}$"), matches(text, r"^-?[1-9]\d{0,2}$")
    odd = grouped & matches(text, "0$")
    if odd.any() and whole.any() and not matches(text, r",|\.(\d{0,2}|\d{4,})$|^-?0\.").any():
        raise _ambiguous(text, odd.argmax())
    return _best_reading(text, None)[0]


def unreadable(text: pa.StringArray) -> np.ndarray:
    """Which cells of `present` text are numbers under neither mark."""
    with suppress(pa.ArrowInvalid):
        text.cast(pa.float64())
        return np.zeros(len(text), bool)
    return ~matches(_bare(text), f"{_pattern('point')}|{_pattern('comma')}")


def _cast(text: pa.StringArray, missing: Sequence[str]) -> np.ndarray:
    """Plain numbers and empty cells."""
    filled = keys(text, missing) != 0 if missing else np.diff(buffers(text)[0]) > 0
    bits = np.packbits(np.concatenate([np.zeros(text.offset, bool), filled]), bitorder="little")
    parts = [pa.py_buffer(bits), *text.buffers()[1:]]
    nullable = pa.Array.from_buffers(pa.string(), len(text), parts, offset=text.offset)
    return nullable.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _best_reading(text: pa.StringArray, decimal: str | None) -> tuple[str, np.ndarray, np.ndarray]:
    """The mark that reads the most cells, the numbers, and which cells it could not read."""
    first, second = ("comma", "point") if decimal == "comma" else ("point", "comma")
    values, bad = _read(text, first)
    if not bad.any() and (decimal or not matches(text, ",").any()):
        return first, values, bad
    other_values, other_bad = _read(text, second)
    differ = (values != other_values) & ~np.isnan(values + other_values)
    if decimal is None and other_bad.sum() == bad.sum() and differ.any():
        raise _ambiguous(text, differ.argmax())
    if other_bad.sum() < bad.sum():
        return second, other_values, other_bad
    return first, values, bad


def _read(text: pa.StringArray, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    mark, thousands = _MARKS[decimal]
    bare = _bare(text)
    good = matches(bare, _pattern(decimal))
    plain = pc.replace_substring(pc.replace_substring_regex(bare, thousands, ""), mark, ".")
    values = pc.if_else(pa.array(good), plain, None).cast(pa.float64())
    values = values.to_numpy(zero_copy_only=False) / np.where(matches(text, "%$"), 100, 1)
    return values, ~good & text.is_valid().to_numpy(zero_copy_only=False)


def _bare(text: pa.StringArray) -> pa.StringArray:
    """Without a currency or percent sign, and with a plain minus, as for (2.50) and 2.50-."""
    text = pc.replace_substring_regex(text, r"^\((\d+|[\d,]+\.\d+)\)$|^([\d.,]+)-$", r"-\1\2")
    text = pc.replace_substring_regex(text, r"^−|^-\p{Sc}", "-")
    return pc.replace_substring_regex(text, _UNITS, "")


def _pattern(decimal: str) -> str:
    mark, thousands = _MARKS[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def _ambiguous(text: pa.StringArray, row: Row) -> BadCell:
    return BadCell(
        row,
        f"holds {shown(text, row)}, whose mark may be decimal or group thousands; "
        "name the decimal mark with data.decimal=point or data.decimal=comma",
    )


@compiled
def _read_integers(bounds: np.ndarray, data: np.ndarray, values: np.ndarray) -> bool:
    """Counts, the usual case, at twice the speed of Arrow's cast. False at any other cell."""
    for row in range(len(values)):
        start, end = np.int64(bounds[row]), np.int64(bounds[row + 1])
        negative = end - start > 1 and data[np.uint64(start)] == ord("-")
        number, fits = np.int64(0), end - start <= 18
        for at in range(start + negative, end):
            digit = np.int64(data[np.uint64(at)]) - ord("0")
            number = 10 * number + digit
            fits &= 0 <= digit <= 9
        if not fits:
            return False
        values[row] = np.nan if start == end else -number if negative else number
    return True
