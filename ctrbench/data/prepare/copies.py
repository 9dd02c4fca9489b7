"""Telling copies of one event from independent rows that merely look alike.

Copies share their label. Look-alikes share only their click rate, so their labels differ about as
often as those of rows that are equal in all columns but one.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ctrbench.data.cells import as_text, keys, matches
from ctrbench.data.chunks import Chunk
from ctrbench.data.prepare.row_keys import (
    RowKeys,
    chunk_keys,
    places_in,
    repeated_share,
    starts_of_runs,
)

_ROW_ID_NAME = re.compile(r"_?id|(.*[\W_])?(uuid|guid|index|idx|row|row_?(id|num|number))")
_MOST_DISAGREEMENT = 0.4  # of copies, as a share of that by chance: look-alikes may be among them
_MOST_COPIES = 20  # of the average event, unless all have the same number
_FEWEST_EVENTS = 50  # fewer distinct rows are the few that a small table can have
# Copies that differ in an ordinary column need more proof, and must be common in both classes.
_MOST_NEAR_DISAGREEMENT = 0.05
_LEAST_NEAR_SHARE = 0.1
_SAMPLE_ROWS, _PROBES, _PAIR_BITS = 50_000, 2000, 20
_NEIGHBOUR_ROWS = 500_000
_ONE = np.uint64(1)


@dataclass
class _Repeats:
    """The keys that several rows have, in order."""

    keys: np.ndarray
    rows: np.ndarray
    clicks: np.ndarray
    distinct: int  # of all keys

    def disagreement(self, among: np.ndarray | slice = slice(None)) -> float:
        """How many pairs have two labels, if one pair is drawn from each key's rows."""
        rows, clicks = self.rows[among], self.clicks[among]
        return float((2 * clicks * (rows - clicks) / (rows * (rows - 1))).sum())

    def disagreement_with(self, rate: np.ndarray | float, among: np.ndarray | slice) -> float:
        """The same, if the second of each pair is an independent row with this click rate."""
        own = self.clicks[among] / self.rows[among]
        return float((own * (1 - rate) + (1 - own) * rate).sum())


def find_copies(rows: RowKeys, labels: np.ndarray, times: Collection[str]) -> np.ndarray | None:
    """The number of the first row of each row's event, or None if no rows are copies.

    Copies may differ in their row ids, and in `times`, such as when each was loaded. They may
    differ in one more column, or in several if they share an id.
    """
    choices = list(_columns_that_may_differ(rows, times))
    sample = _sample(rows, labels, choices[0])
    for left_out in choices:
        if (near := _near_copies(rows, labels, left_out, *sample)) is not None:
            return _first_rows(near)
    for left_out in choices:
        found = rows.without(left_out) >> _ONE
        repeats = _repeats(found, labels)
        if not len(repeats.keys):
            return None  # nor will there be any with more columns
        if not set(times) & set(left_out) and (each := _copies_of_every_event(repeats, labels)):
            return _first_rows(_numbered_events(found, labels, each))
        if _are_copies(repeats, rows, left_out, labels):
            return _first_rows(found)
    return None


def _columns_that_may_differ(rows: RowKeys, times: Collection[str]) -> Iterator[list[str]]:
    """The most columns first. With few left, copies can hide among look-alikes."""
    first = rows.chunks[0]
    ids = [
        name.casefold()
        for name in first.columns
        if name.casefold() in rows.columns
        and (
            _ROW_ID_NAME.fullmatch(name.casefold())
            or (
                repeated_share(keys(as_text(first[name][:2000]))) < 0.01
                and repeated_share(rows.of([name.casefold()])) < 0.01
            )
        )
    ]
    if not first.sparse:  # a column that only some files have
        files = {frozenset(map(str.casefold, chunk.columns)) for chunk in rows.chunks}
        ids += [name for name in rows.columns if not all(name in own for own in files)]
    choices = [sorted({*ids, *times}), sorted({*ids} - {*times}), []]
    return (names for at, names in enumerate(choices) if names not in choices[:at])


def _sample(rows: RowKeys, labels: np.ndarray, left_out: list[str]) -> tuple[RowKeys, np.ndarray]:
    """The first chunks, and the one in which a repeated load would have their copies."""
    ends = np.cumsum([chunk.rows for chunk in rows.chunks])
    count = int(np.searchsorted(ends, _SAMPLE_ROWS)) + 1
    if count + 1 >= len(ends):
        return rows, labels
    first, shares = rows.chunks[0], {}
    for name in first.columns:
        head = as_text(first[name][:_PROBES])
        # Not fractions, which a copy may have rounded.
        if name.casefold() not in left_out and not matches(head, r"^-?\d*\.\d+$").any():
            shares[name.casefold()] = repeated_share(keys(head))
    marker = sorted(shares, key=shares.__getitem__)[:1]
    is_probed = np.zeros(1 << _PAIR_BITS, bool)
    is_probed[_pairs(first, marker)[:_PROBES]] = True
    hits = [np.count_nonzero(is_probed[_pairs(chunk, marker)]) for chunk in rows.chunks[count:]]
    used = [*range(count), count + int(np.argmax(hits))]
    places = np.concatenate([np.arange(ends[at] - rows.chunks[at].rows, ends[at]) for at in used])
    return RowKeys([rows.chunks[at] for at in used], rows.label, rows.whole[places]), labels[places]


def _pairs(chunk: Chunk, names: list[str]) -> np.ndarray:
    """A short key of each value with the next one, which a reload in the same order keeps."""
    found = chunk_keys(chunk, names)
    return ((found[1:] - (found[:-1] << _ONE)) >> np.uint64(64 - _PAIR_BITS)).view(np.int64)


def _near_copies(
    rows: RowKeys, labels: np.ndarray, left_out: list[str], sample: RowKeys, sampled: np.ndarray
) -> np.ndarray | None:
    """Each row's event, if its copies share an id, or are equal in all columns but one more.

    The sample, whose labels are `sampled`, says which columns are worth a pass over all rows.
    """
    base = sample.without(left_out)
    likely = _agreement(base, sampled, len(sampled) / len(labels))

    def is_proven(found: np.ndarray) -> bool:
        return _agreement(rows.without(left_out), labels, 1)(found)

    for column in sample.columns:
        own = sample.of([column])
        if likely(ids := np.where(own == 0, base, own)) and _fixes_other_columns(ids, sample):
            found = rows.of([column])
            if is_proven(found := np.where(found == 0, rows.without(left_out), found)):
                return found
        if column not in left_out and likely(base - own):
            found = rows.without(names := [*left_out, column]) >> _ONE
            if is_proven(found) and _are_copies(_repeats(found, labels), rows, names, labels, True):
                return found
    return None


def _agreement(base: np.ndarray, labels: np.ndarray, share: float) -> Callable[[np.ndarray], bool]:
    """A test of keys: do many rows of both classes share one with a few others, and the label too?

    Rows with one `base` key count once. These rows are `share` of all, so fewer copies meet.
    """
    first = np.unique(base, return_index=True)[1]
    classes = [first[labels[first] == label] for label in (1, 0)]

    def test(found: np.ndarray) -> bool:
        repeated = (repeated_share(found[own]) for own in classes)
        if not all(_LEAST_NEAR_SHARE * share <= own <= 1 - 1 / _MOST_COPIES for own in repeated):
            return False
        repeats = _repeats(found[first], labels[first])
        rate = np.mean(repeats.clicks / repeats.rows)
        by_chance = repeats.disagreement_with(float(rate), slice(None))
        return bool(
            by_chance >= 20
            and repeats.disagreement() <= _MOST_NEAR_DISAGREEMENT * by_chance
            and repeats.rows.max() <= max(5 * _MOST_COPIES, len(first) / 1000)
        )

    return test


def _fixes_other_columns(ids: np.ndarray, rows: RowKeys) -> bool:
    """An event's id does so, and a column that merely leaks the label does not."""
    order = np.argsort(ids)
    is_pair = np.diff(ids[order]) == 0
    equal = [np.mean(np.diff(rows.of([name])[order])[is_pair] == 0) for name in rows.columns]
    return bool(np.greater(equal, 0.95).sum() > max(len(equal) / 3, 1))


def _repeats(found: np.ndarray, labels: np.ndarray) -> _Repeats:
    ordered = found << _ONE
    ordered |= labels
    ordered.sort()
    clicked = (ordered & _ONE).astype(np.uint8)
    ordered >>= _ONE
    same = ordered[1:] == ordered[:-1]
    repeated = np.append(same, False) | np.append(False, same)
    distinct = len(ordered) - int(np.count_nonzero(same))
    ordered, clicked = ordered[repeated], clicked[repeated]
    starts = starts_of_runs(ordered)
    clicks = np.add.reduceat(clicked, starts, dtype=np.int64)
    return _Repeats(ordered[starts], np.diff(starts, append=len(ordered)), clicks, distinct)


def _are_copies(
    repeats: _Repeats, rows: RowKeys, left_out: list[str], labels: np.ndarray, strict: bool = False
) -> bool:
    everywhere = slice(None)
    by_chance = repeats.disagreement_with(labels.mean(), everywhere)
    if repeats.distinct < max(_FEWEST_EVENTS, len(labels) / _MOST_COPIES):
        return False
    if not _is_far_below(repeats.disagreement(), by_chance):
        return False
    # Look-alikes agree more than any two rows do, where their columns tell much about the label.
    counts = np.cumsum([chunk.rows for chunk in rows.chunks])
    used = int(np.searchsorted(counts[:-1], _NEIGHBOUR_ROWS)) + 1
    head = RowKeys(rows.chunks[:used], rows.label, rows.whole[: counts[used - 1]])
    found = head.without(left_out)
    is_repeat, places = places_in(repeats.keys, found >> _ONE)
    _, first, event = np.unique(found, return_index=True, return_inverse=True)
    rates = np.bincount(event, labels[: len(event)]) / np.bincount(event)
    for column in set(rows.columns) - set(left_out):
        _, alike = np.unique((found - head.of([column]))[first], return_inverse=True)
        neighbours = np.bincount(alike)[alike] - 1
        known = (neighbours > 0) & is_repeat[first]
        if np.count_nonzero(known) > max(20, np.count_nonzero(is_repeat[first]) / 5):
            rate = (np.bincount(alike, rates)[alike] - rates)[known] / neighbours[known]
            among = places[first][known]
            by_chance = repeats.disagreement_with(rate, among)
            # Neighbours that never disagree either are more copies, such as those of a join; or
            # else, which `strict` assumes, a few columns decide the label.
            if repeats.disagreement(among) > _MOST_DISAGREEMENT * by_chance or (
                strict and by_chance < 2
            ):
                return False
    return True


def _is_far_below(count: float, expected: float) -> bool:
    return count <= min(_MOST_DISAGREEMENT * expected, expected - 2 * expected**0.5)


def _copies_of_every_event(repeats: _Repeats, labels: np.ndarray) -> tuple[int, int] | None:
    """How often each non-click and each click is written, where that is always the same.

    In a table of a few small columns, this is the only sign of copies.
    """
    each = []
    for label, counts in enumerate((repeats.rows - repeats.clicks, repeats.clicks)):
        is_whole = counts.sum() == np.count_nonzero(labels == label)
        each.append(int(np.gcd.reduce(counts)) if is_whole and len(np.unique(counts)) > 5 else 1)
    return (each[0], each[1]) if max(each) > 1 else None


def _numbered_events(found: np.ndarray, labels: np.ndarray, each: tuple[int, int]) -> np.ndarray:
    """Equal rows are dealt out to as many events as they stand for."""
    order = np.argsort(labelled := found << _ONE | labels, kind="stable")
    starts = starts_of_runs(labelled[order])
    counts = np.diff(starts, append=len(order))
    start = np.repeat(starts, counts)
    event_count = np.repeat(counts, counts) // np.take(each, labels[order])
    events = np.empty_like(order)
    events[order] = start + (np.arange(len(order)) - start) % event_count
    return events


def _first_rows(events: np.ndarray) -> np.ndarray:
    _, first, event = np.unique(events, return_index=True, return_inverse=True)
    return first[event]
