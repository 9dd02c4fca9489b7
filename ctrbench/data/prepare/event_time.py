"""The column that says when each event happened, as opposed to a date such as a sign-up's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import DataSettings
from ctrbench.data.cells import BadCell, as_text, keys
from ctrbench.data.chunks import Chunk, find_column
from ctrbench.data.columns.numbers import numbers, present, unreadable
from ctrbench.data.columns.times import guess_format, is_placeholder, looks_like_times, seconds
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingRows
from ctrbench.errors import BadSetting, UserError

# A name is judged by its words. These only say that it is a time, or an event's.
_EVENT_WORDS = re.compile(
    "ts|time|stamp|timestamp|date|datetime|day|hour|dt|ds|at|on|utc|local|unix|epoch|ms|sec|s|id|"
    "event|evt|log|logged|imp|impression|request|req|serve|served|shown|view|viewed|click|visit|"
    "session|bid|auction|server|client|occurred|partition|report"
)
_OTHER_DATE = re.compile(
    r"\b(sign|regist|reg\b|birth|born|dob\b|join|member|since|upload|releas|publish|launch|expir|"
    r"install|first|last|prev|next|due\b|open|found|check ?(in|out)|depart|arriv|subscri|"
    r"(user|account|customer|item|ad|product|campaign|video|profile|contract) "
    r"(creat|add|updat|modif|start|end\b))"
)
_START_OR_END = re.compile(r"\b(start|end\b)")
_ID = re.compile(r".id$|\b(user|item|ad|account|customer|member|visitor)\b")
_ONE_EVENT = re.compile(
    r"event|session|request|req\b|visit\b|impression|auction|query|search|view\b"
)
_COUNTER = re.compile(r"((event|log) )?(ts|time|timestamp|date|day|dt|ds|week|period)( \w+)?")
_MOST_WITHOUT_TIME = 0.5
_FINE = 100  # distinct times; a file in the order of fewer may only have been loaded in batches
_OTHER_NAME = "its name suggests another date than the event's"
_YEAR = 365 * 86400


@dataclass
class EventTimes:
    column: str
    format: str | None  # None for plain numbers, such as a count of days
    values: np.ndarray  # NaN for a row without a time

    def written(self, value: float) -> str:
        if self.format is None:
            return f"{value:.15g}"
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")

    def parsed(self, setting: str, text: str) -> float:
        """A cut-off, written as the column's cells are or in ISO 8601."""
        with suppress(BadCell):
            if not np.isnan(value := _read(pa.array([text]), self.format, DataSettings())[0]):
                return float(value)
        raise BadSetting(setting, text, f"a time such as {self.written(np.nanmax(self.values))}")


def time_columns(settings: DataSettings, first: Chunk) -> list[str]:
    """The columns whose cells are dates or times, whatever role they have."""
    named = {name.casefold() for name in settings.timestamp}
    return [
        name
        for name in first.columns
        if name.casefold() in named
        or (len(cells := _head(first, name, settings)) and looks_like_times(name, cells))
    ]


def event_times(
    settings: DataSettings, chunks: Sequence[Chunk], dates: list[str]
) -> tuple[EventTimes | None, dict[str, str]]:
    """Those in `data.time` or the likeliest column, and why each other of `dates` is unlikely."""
    first = chunks[0]
    if settings.time:
        times = _times(settings, chunks, find_column(settings.time, first.columns, first.origin))
        if (absent := np.isnan(times.values)).mean() > _MOST_WITHOUT_TIME:
            raise UserError(
                f"{absent.sum():,} of {len(absent):,} rows have no time in {times.column!r}, which "
                "data.time splits by; fill them in, or use data.split=random"
            )
        return times, {}
    counters = [name for name in first.columns if _COUNTER.fullmatch(_words(name))]
    found, doubts = [], {}
    for name in dict.fromkeys([*dates, *counters]):
        if _OTHER_DATE.search(_words(name)):
            doubts[name] = _OTHER_NAME
        elif name not in (settings.label, settings.weight):
            try:
                times = _times(settings, chunks, name, name in dates)
            except UserError:  # the encoder names the cell, where the column is a field
                doubts[name] = "it cannot be read as times in every row"
                continue
            if doubt := _doubt(times, first, name in dates):
                doubts[name] = doubt
            else:
                found.append(times)
    passed_over = {name: doubt for name, doubt in doubts.items() if name in dates}
    return max(found, key=_likelihood, default=None), passed_over


def _times(
    settings: DataSettings, chunks: Sequence[Chunk], column: str, is_date: bool | None = None
) -> EventTimes:
    if is_date is None:
        cells = _head(chunks[0], column, settings)
        is_date = bool(unreadable(cells).any()) or looks_like_times(column, cells)
        is_date = is_date or bool(settings.time_format)
        is_date = is_date or column.casefold() in map(str.casefold, settings.timestamp)
    calendar = {"year", "month"} <= set(map(str.casefold, chunks[0].columns))
    if calendar and column.casefold() == "day" and not is_date:
        days = np.concatenate([_calendar_days(chunk, settings) for chunk in chunks])
        if np.isnan(days).mean() <= _MOST_WITHOUT_TIME:
            return EventTimes(column, "ISO8601", days)
    time_format = None
    if is_date:
        time_format = settings.time_format or TrainingRows(chunks).sample.read(
            column, lambda cells: guess_format(cells, settings.missing)
        )

    def read(chunk: Chunk) -> np.ndarray:
        return chunk.read(column, lambda cells: _read(cells, time_format, settings))

    return EventTimes(column, time_format, np.concatenate(list(threaded_map(read, chunks))))


def _read(cells: pa.Array, time_format: str | None, settings: DataSettings) -> np.ndarray:
    if time_format:
        moments = seconds(cells, time_format, settings.missing)
        return np.where(is_placeholder(moments), np.nan, moments)
    return numbers(cells, settings.decimal, settings.missing)


def _calendar_days(chunk: Chunk, settings: DataSettings) -> np.ndarray:
    """Unix time from the columns `year`, `month` and `day`."""
    year, month, day = (
        numbers(chunk[name], "point", settings.missing, False) for name in ("year", "month", "day")
    )
    known = (year > 1900) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(known, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    return np.where(known, months.astype("datetime64[s]").astype(int) + (day - 1) * 86400, np.nan)


def _head(chunk: Chunk, name: str, settings: DataSettings) -> pa.StringArray:
    return present(as_text(chunk[name][:500]).unique(), settings.missing).drop_null()


def _doubt(times: EventTimes, first: Chunk, is_date: bool) -> str | None:
    """Why these are not the events' times."""
    if (absent := np.isnan(times.values).mean()) > _MOST_WITHOUT_TIME:
        return f"{absent:.0%} of the rows have no time in it"
    name, span = _words(times.column), np.nanmax(times.values) - np.nanmin(times.values)
    if not is_date:  # `day` may as well be the day of the month, or `time` a duration
        is_stamp = re.fullmatch(r"((event|log) )?(ts|timestamp)", name)
        return None if is_stamp or (span > 0 and is_in_order(times.values)) else "it is in no order"
    if _has_event_name(times):
        return None
    if _START_OR_END.search(name) and not (_ONE_EVENT.search(name) or _orders_finely(times)):
        return _OTHER_NAME
    if span >= 2 * _YEAR and not is_in_order(times.values):
        return "it spans over two years in no order"
    owner = _owner(times, first)
    return owner and f"each {owner!r} always has the same one"


def _owner(times: EventTimes, chunk: Chunk) -> str | None:
    """A column, such as the user, each value of which always comes with the same time."""
    values = times.values[: chunk.rows]
    by_chance = (np.square(np.unique(values, return_counts=True)[1] / len(values))).sum()
    for name in chunk.columns:
        if _ID.search(_words(name)) and not _ONE_EVENT.search(_words(name)) and by_chance < 0.8:
            ids = keys(as_text(chunk[name]))
            order = np.argsort(ids, kind="stable")
            steps = np.diff(values[order])[np.diff(ids[order]) == 0]
            same_time = steps[~np.isnan(steps)] == 0
            if len(same_time) >= 20 and same_time.mean() > 0.98:
                return name
    return None


def _likelihood(times: EventTimes) -> tuple[int, ...]:
    """The file's order counts most, then the name. Of a date and a time, the finer one wins."""
    is_named, distinct = _has_event_name(times), _distinct(times)
    return (
        times.format is not None,
        bool(np.isnan(times.values).mean() < 0.05),  # a `click_time` is there for clicks only
        _orders_finely(times),
        is_named,
        not is_named and distinct > 2 and is_in_order(times.values),
        distinct,
    )


def _distinct(times: EventTimes) -> int:
    return len(np.unique(times.values[:: len(times.values) // 100_000 + 1]))


def _orders_finely(times: EventTimes) -> bool:
    """Roughly will do, since a log is written in the order in which its events arrive."""
    spaced = times.values[:: len(times.values) // 200 + 1]
    return _distinct(times) >= _FINE and (is_in_order(spaced) or is_in_order(times.values))


def _has_event_name(times: EventTimes) -> bool:
    return all(map(_EVENT_WORDS.fullmatch, _words(times.column).split()))


def is_in_order(values: np.ndarray) -> bool:
    """Rising or falling all along, or within each of a few files."""
    steps = np.diff(values[~np.isnan(values)])
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(ups, downs) <= 0.01 * max(ups, downs))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
