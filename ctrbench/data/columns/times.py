"""Cells as moments in time. A time with a zone becomes UTC; one without is taken as written."""

import re
import threading
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrbench.data.cells import BadCell, as_text, matches, shown
from ctrbench.data.columns.numbers import numbers, present

_ISO = r"^(\d{4}-\d\d-\d\d($|[^-])|\d{8}T\d{4})"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?(-\d\d$)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d"
    rf"|([a-z]{{3}}, )?\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ T,]|$)"
    rf"|^(19|20)\d{{6}}T\d{{4}}(\d\d)?([Z.+-]|$)|^\d\d/{_MONTH}/\d{{4}}:"
)
# Hourly partitions and web servers' logs, which pandas reads but does not guess.
_UNGUESSED = {
    r"^\d{4}-\d\d-\d\d-\d\d$": "%Y-%m-%d-%H",
    r"^\d\d/\w+/\d+:.* ": "%d/%b/%Y:%H:%M:%S %z",
}
# Digits alone are a time only in a column whose name says so.
_TIME_NAME = re.compile(r"(?i:time|date|hour|epoch|(^|_)(ts|dt|ds|day|at)($|_))|[a-z](At|Ts)$")
_DIGIT_FORMATS = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 14: ("%Y%m%d%H%M%S",)}
_PLAUSIBLE = (788_918_400, 2_208_988_800)  # the years 1995 to 2040, in Unix time
_YEAR_1900, _YEAR_2200 = -2_208_988_800, 7_258_118_400
_WARNING_FILTERS = threading.Lock()


def seconds(array: pa.Array, time_format: str, missing: Sequence[str] = ()) -> np.ndarray:
    """Unix time as float64, NaN where missing."""
    if pa.types.is_timestamp(array.type):
        moments = array.to_numpy(zero_copy_only=False)
        return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    coded = as_text(array).dictionary_encode()  # a log repeats its times
    text, rows = present(coded.dictionary, missing), coded.indices.to_numpy()
    moments = _parse(text, time_format)
    unread = np.isnan(moments) & text.is_valid().to_numpy(zero_copy_only=False)
    if unread.any():  # whatever the training rows used, ISO 8601 has one meaning
        moments = np.where(unread & matches(text, _ISO), _parse(text, "ISO8601"), moments)
        if (bad := (unread & np.isnan(moments))[rows]).any():
            raise BadCell(
                bad.argmax(),
                f"holds {shown(text, rows[bad.argmax()])}, which is not a time in the format "
                f"{time_format}; correct it, list it in data.missing, or set data.time_format",
            )
    return moments[rows]


def is_placeholder(moments: np.ndarray) -> np.ndarray:
    """What databases write for no time: 0001-01-01, 1900-01-01, 9999-12-31, or Unix time 0."""
    is_zero = (np.abs(moments) <= 14 * 3600) & (moments % 1800 == 0)  # in any time zone
    return is_zero | (moments == -1) | (moments <= _YEAR_1900) | (moments >= _YEAR_2200)


def time_part(moments: np.ndarray, part: str) -> np.ndarray:
    """The hour, the weekday (Sunday is 0), or 1 for a weekend."""
    if part == "hour":
        return moments // 3600 % 24
    weekday = (moments // 86400 + 4) % 7
    return weekday if part == "weekday" else 1 - np.sign(weekday % 6)


def looks_like_times(column: str, text: pa.StringArray) -> bool:
    """Whether the cells, none of them missing, are dates or times."""
    if matches(text, _DATE).mean() > 0.9:
        return True
    return bool(_TIME_NAME.search(column)) and _digit_format(text) is not None


def guess_format(array: pa.Array, missing: Sequence[str]) -> str:
    """The one format that reads a column. Dates such as 01/02/2024 alone are refused."""
    from pandas.tseries.api import guess_datetime_format

    cells = present(array, missing)
    text = cells.drop_null().unique()
    if not len(text) or matches(text, _ISO).mean() > 0.5:
        return "ISO8601"
    if found := _digit_format(text):
        return found
    for pattern, time_format in _UNGUESSED.items():
        if matches(text, pattern).mean() > 0.5:
            return time_format
    # pandas warns when it overrules `dayfirst`, and the warning filters are shared by all threads.
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        guesses = {
            guess_datetime_format(cell, dayfirst=dayfirst)
            for cell in text[:: len(text) // 20 + 1].to_pylist()
            for dayfirst in (False, not cell[:4].isdigit())
        }
    readings = {guess: _parse(text, guess) for guess in sorted(filter(None, guesses))}
    unread = {guess: np.isnan(moments).sum() for guess, moments in readings.items()}
    best = [guess for guess in readings if unread[guess] == min(unread.values())]
    if best and np.array_equal(readings[best[0]], readings[best[-1]], equal_nan=True):
        return best[0]
    problem = f"may be {best[0]} or {best[-1]}" if best else "is a time in no known format"
    raise BadCell(
        pc.index(cells, text[0]).as_py(),
        f"holds {shown(text, 0)}, which {problem}; set data.time_format, or give it another role",
    )


def _digit_format(text: pa.StringArray) -> str | None:
    dated = ~matches(text, r"^(0|-1|19700101|99991231)(\.0)?$")
    if not dated.any() or not matches(text, r"^\d{8,19}(\.\d+)?$")[dated].all():
        return None
    digits = len(text[int(dated.argmax())].as_py().partition(".")[0])
    for time_format in (*_DIGIT_FORMATS.get(digits, ()), "unix"):
        moments = _parse(text, time_format)
        is_plausible = (moments >= _PLAUSIBLE[0]) & (moments <= _PLAUSIBLE[1])
        if np.where(dated, is_plausible, is_placeholder(moments)).all():
            return time_format
    return None


def _parse(text: pa.StringArray, time_format: str) -> np.ndarray:
    """NaN where the format does not fit."""
    if time_format == "unix":  # in seconds, or in milli-, micro- or nanoseconds
        ticks = numbers(text, "point", strict=False)
        scale = 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(ticks))
        return np.where(np.isinf(ticks), np.nan, ticks / scale)
    import pandas as pd

    if time_format == "ISO8601":  # as BigQuery writes it
        text = pc.replace_substring_regex(text, " (UTC|GMT)$", "Z")
    cells = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1").to_numpy(zero_copy_only=False)
    try:
        moments = pd.to_datetime(cells, format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error):  # not a format at all
        return np.full(len(text), np.nan)
    return (moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
