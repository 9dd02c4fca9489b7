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
from ctrbench.data.columns.times import guess_format, looks_like_times, seconds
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
    r"install|first|last|prev|next|start|end\b|due\b|open|found|check ?(in|out)|depart|arriv|"
    r"(user|account|customer|item|ad|product|campaign|video|profile) (creat|add|updat|modif))"
)
_ID = re.compile(r".id$|\b(user|item|ad|account|customer|member|visitor)\b")
_ONE_EVENT = re.compile(
    r"event|session|request|req\b|visit\b|impression|auction|query|search|view\b"
)
_COUNTER = re.compile(r"((event|log) )?(ts|time|timestamp|date|day|dt|ds|week|period)( \w+)?")
_MOST_WITHOUT_TIME = 0.05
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
) -> EventTimes | None:
    """Those in `data.time`, or else in the likeliest of the columns, if any is likely."""
    first = chunks[0]
    if settings.time:
        times = _times(settings, chunks, find_column(settings.time, first.columns, first.origin))
        if (absent := np.isnan(times.values)).mean() > _MOST_WITHOUT_TIME:
            raise UserError(
                f"{absent.sum():,} of {len(absent):,} rows have no time in {times.column!r}, which "
                "data.time splits by; fill them in, or use data.split=random"
            )
        return times
    counters = [name for name in first.columns if _COUNTER.fullmatch(_words(name))]
    found = []
    for name in dict.fromkeys([*dates, *counters]):
        if name not in (settings.label, settings.weight) and not _OTHER_DATE.search(_words(name)):
            # If its cells are unreadable, the encoder says so where the column is a field.
            with suppress(UserError):
                times = _times(settings, chunks, name, name in dates)
                if _is_of_events(times, first):
                    found.append(times)
    return max(found, key=_likelihood, default=None)


def _times(
    settings: DataSettings, chunks: Sequence[Chunk], column: str, is_date: bool | None = None
) -> EventTimes:
    if is_date is None:
        cells = _head(chunks[0], column, settings)
        is_date = bool(unreadable(cells).any()) or looks_like_times(column, cells)
        is_date = is_date or bool(settings.time_format)
        is_date = is_date or column.casefold() in map(str.casefold, settings.timestamp)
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
        return seconds(cells, time_format, settings.missing)
    return numbers(cells, settings.decimal, settings.missing)


def _head(chunk: Chunk, name: str, settings: DataSettings) -> pa.StringArray:
    return present(as_text(chunk[name][:500]).unique(), settings.missing).drop_null()


def _is_of_events(times: EventTimes, first: Chunk) -> bool:
    if np.isnan(times.values).mean() > _MOST_WITHOUT_TIME:
        return False
    span = np.nanmax(times.values) - np.nanmin(times.values)
    if times.format is None:  # `day` may as well be the day of the month, or `time` a duration
        is_stamp = re.fullmatch(r"((event|log) )?(ts|timestamp)", _words(times.column))
        return bool(is_stamp or (span > 0 and _is_in_order(times.values)))
    if _has_event_name(times):
        return True
    return (_is_in_order(times.values) or span < 2 * _YEAR) and not _belongs_to_an_id(times, first)


def _belongs_to_an_id(times: EventTimes, chunk: Chunk) -> bool:
    """Whether each value of another column, such as the user, always comes with the same time."""
    values = times.values[: chunk.rows]
    by_chance = (np.square(np.unique(values, return_counts=True)[1] / len(values))).sum()
    for name in chunk.columns:
        if _ID.search(_words(name)) and not _ONE_EVENT.search(_words(name)) and by_chance < 0.8:
            ids = keys(as_text(chunk[name]))
            order = np.argsort(ids, kind="stable")
            same_time = (np.diff(values[order]) == 0)[np.diff(ids[order]) == 0]
            if len(same_time) >= 20 and same_time.mean() > 0.98:
                return True
    return False


def _likelihood(times: EventTimes) -> tuple[bool, bool, int]:
    """Of a date and a time of the same events, the finer one."""
    distinct = len(np.unique(times.values[:: len(times.values) // 100_000 + 1]))
    return times.format is not None, _has_event_name(times), distinct


def _has_event_name(times: EventTimes) -> bool:
    return all(map(_EVENT_WORDS.fullmatch, _words(times.column).split()))


def _is_in_order(values: np.ndarray) -> bool:
    """Rising or falling all along, or within each of a few files."""
    steps = np.diff(values)
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(ups, downs) <= 0.01 * max(ups, downs))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
