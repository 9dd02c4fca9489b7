"""Which rows train, validate and test, such that the held-out ones stand for new rows.

They are later than the training rows where events have times, are no copies of training rows, and
did not train the run's parent.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctrbench.config.schema import DataSettings
from ctrbench.data.prepare import splitting
from ctrbench.data.prepare.event_time import EventTimes, is_in_order
from ctrbench.data.prepare.splitting import DROPPED, SPLITS, TEST, TRAIN, VALID, Shares
from ctrbench.errors import UserError

TITLES = ("training", "validation", "test")
_LEAST_TRAINING_SHARE = 0.2
_OR_RANDOM = "or use data.split=random"
_BEFORE = f"train on earlier rows, {_OR_RANDOM}"


@dataclass
class Holdout:
    """`parts` starts with each file's part, and `split` cuts the `wanted` ones out of TRAIN."""

    settings: DataSettings
    parts: np.ndarray
    wanted: list[int]
    labels: np.ndarray
    times: EventTimes | None
    events: np.ndarray | None  # the first row of each row's event, if any rows are copies
    seen: np.ndarray | None = None  # which rows trained the parent
    seen_until: float | None = None  # the time of the last of those
    passed_over: dict[str, str] = field(default_factory=dict)  # why a column is not the `times`
    by_time: bool = False
    last_training_time: float | None = None
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    def split(self) -> None:
        settings = self.settings
        self.shares = {part: getattr(settings, f"{SPLITS[part]}_share") for part in self.wanted}
        self.is_asked = settings.split != "random" and bool(
            settings.split == "time" or settings.time or settings.valid_from or settings.test_from
        )
        if self.times is None and settings.split != "random":
            self._explain_lack_of_times()
        if self.events is not None:
            self._keep_copies_out_of_training(self.events)
        if self.times is not None and settings.split != "random":
            self.by_time = self._split_by_time(self.times)
        if not self.by_time:
            self._split_at_random()
        if self.seen is not None:
            self._drop(self.seen & (self.parts != TRAIN), "trained the parent run")
        if self.times is not None:
            self.last_training_time = float(np.nanmax(self.times.values[self.parts == TRAIN]))

    def train_on_all(self) -> None:
        """Undo the split, for a refit. `by_time` and `times` stay, since fields may follow them."""
        self.parts[:], self.notes = TRAIN, []
        if self.times is not None:
            self.last_training_time = float(np.nanmax(self.times.values))

    def describe(self) -> dict[str, Any]:
        times, ranges = self.times, {}
        for part, name in enumerate(SPLITS):
            if times and not np.isnan(own := times.values[self.parts == part]).all():
                ranges[name] = [times.written(np.nanmin(own)), times.written(np.nanmax(own))]
        return {
            "method": "time" if self.by_time else "random" if self.wanted else "files",
            "own_files": [SPLITS[part] for part in (VALID, TEST) if part not in self.wanted],
            "time": times and times.column,
            "ranges": ranges,
            "notes": self.notes,
        }

    def _drop(self, rows: np.ndarray, reason: str, fix: str = "name other rows") -> None:
        for part, title in enumerate(TITLES):
            own = self.parts == part
            count, total = np.count_nonzero(rows & own), np.count_nonzero(own)
            if count > (1 - _LEAST_TRAINING_SHARE if part == TRAIN else 0.99) * total:
                raise UserError(f"{count:,} of the {total:,} {title} rows {reason}; {fix}")
            if count:
                self.parts[rows & own] = DROPPED
                self.notes.append(f"{count:,} {title} rows are left out: they {reason}.")

    def _explain_lack_of_times(self) -> None:
        doubts = ", ".join([f"{name!r} ({why})" for name, why in self.passed_over.items()][:3])
        if self.is_asked:
            passed = doubts and f", passing over {doubts}"
            raise UserError(f"no column gives the time of the events{passed}; name it in data.time")
        if doubts and self.wanted:
            self.notes.append(
                f"Not taken for the events' time: {doubts}. To split by one, name it in data.time."
            )

    def _keep_copies_out_of_training(self, events: np.ndarray) -> None:
        """Of an event in several files, the copies in the last split stay."""
        copies = np.count_nonzero(events != np.arange(len(events)))
        self.notes.append(f"{copies:,} rows are copies of others, and share a split with them.")
        last = np.zeros(len(events), np.uint8)
        np.maximum.at(last, events, self.parts)
        earlier = self.parts < last[events]
        if (in_test := earlier[self.parts == VALID]).sum() > len(in_test) / 2:
            earlier &= self.parts != VALID
            self.notes[-1] = f"{copies:,} rows are copies of others."
            self.findings.append(
                f"{in_test.sum():,} of the {len(in_test):,} validation rows are also test rows, so "
                "the test scores are those that chose the weights; drop data.valid_path"
            )
        fix = (
            "give data.path other rows, or accept scores that are too good: data.find_copies=false"
        )
        self._drop(earlier, "are copies of held-out rows", fix)
        if self.seen is not None:
            self.seen = np.bincount(events, self.seen)[events] > 0

    def _split_at_random(self) -> None:
        pool = self.parts == TRAIN
        # Only an event's first row draws, and its copies follow.
        drawing = pool if self.events is None else pool & (self.events == np.arange(len(pool)))
        self.parts[drawing] = splitting.at_random(self.labels[drawing], self.shares)
        if self.seen is not None and (self.seen & drawing & (self.parts != TRAIN)).any():
            self.parts[drawing], new = TRAIN, drawing & ~self.seen
            self.parts[new] = splitting.at_random(self.labels[new], self._shares_of(new, drawing))
        if self.events is not None:
            self.parts[pool] = self.parts[self.events[pool]]

    def _shares_of(self, new: np.ndarray, pool: np.ndarray) -> Shares:
        """The usual numbers of rows, but leaving at least half of the new ones to learn from."""
        count, total = np.count_nonzero(new), np.count_nonzero(pool)
        if not count:
            raise UserError(
                "the parent run trained on all these rows, or on later ones, so none can be held "
                "out; add new rows, or train without init_from"
            )
        self.notes.append(f"Held-out rows are among the {count:,} that are new to the parent run.")
        most = 0.5 / sum(self.shares.values())
        return {part: share * min(total / count, most) for part, share in self.shares.items()}

    def _split_by_time(self, times: EventTimes) -> bool:
        """False, with nothing changed, where times that nobody asked to split by do not serve."""
        values, pool = times.values, self.parts == TRAIN
        if self.events is not None:  # an event happened when it was first written
            earliest = np.full(len(values), np.nan)
            np.fmin.at(earliest, self.events, values)
            times.values = values = earliest[self.events]
        timed = pool & ~np.isnan(values)
        own_files = {p: values[self.parts == p] for p in (VALID, TEST) if p not in self.wanted}
        starts = {p: np.nanmin(own) for p, own in own_files.items() if not np.isnan(own).all()}
        for part, start in starts.items():
            during = (values[timed] >= start) & (values[timed] <= np.nanmax(own_files[part]))
            if during.mean() > 0.5:
                return self._cannot_use_time(
                    f"the {TITLES[part]} rows are from the same period as the training rows",
                    is_risky=np.ptp(values[timed]) > 0,
                )
        if not self.wanted:
            self._require_order(times, starts)
            return True

        before_test = timed & (values < starts.get(TEST, np.inf))
        cuts = self._cut_offs(times, before_test)
        first_cut = min(cuts.values(), default=-np.inf)
        is_short = (
            np.mean(values[before_test] < first_cut) < _LEAST_TRAINING_SHARE if cuts else True
        )
        if before_test.any() and (not cuts or (is_short and not self.is_asked)):
            reason = f"{times.column!r} has too few distinct values to split by"
            return self._cannot_use_time(reason, is_risky=False)

        if timed.any() and (pool & ~timed).any():
            self._lend_times(values, pool)
            before_test = pool & (values < starts.get(TEST, np.inf))
        self._drop(pool & ~before_test, "are not before the test rows", _BEFORE)
        for part, cut in sorted(cuts.items()):
            self.parts[before_test & (values >= cut)] = part
        if len(cuts) < len(self.wanted):
            latest = np.flatnonzero(before_test & (self.parts != TRAIN))
            firsts = latest if self.events is None else self.events[latest]
            self.parts[latest] = splitting.halves(len(values))[firsts]
            self.notes.append("The times are coarse, so validation and test share the last ones.")
        if VALID in starts:
            later = (self.parts == TRAIN) & (values >= starts[VALID])
            self._drop(later, "are not before the validation rows", _BEFORE)
        return True

    def _lend_times(self, values: np.ndarray, pool: np.ndarray) -> None:
        """Rows without a time borrow one. Leaving them out could change the click rate."""
        absent = np.isnan(values)
        lenders, rows = np.flatnonzero(pool & ~absent), np.flatnonzero(pool & absent)
        # A sort puts all rows without a time at one end, where their place says nothing.
        longest_gap = np.diff(np.flatnonzero(~absent[pool]), prepend=-1, append=pool.sum()).max()
        if longest_gap <= max(len(rows) / 10, 3) and is_in_order(values[lenders]):
            chosen = lenders[np.searchsorted(lenders[:-1], rows)]
            how = "go with the next row in the file"
        else:
            chosen, how = splitting.picks(lenders, len(rows)), "are split at random"
        values[rows] = values[chosen]
        if self.seen is not None:  # those that trained the parent go on training
            values[rows[self.seen[rows]]] = values[lenders].min()
        if self.events is not None:
            values[rows] = values[self.events[rows]]
        self.notes.append(f"{len(rows):,} rows have no time, and {how}.")

    def _cut_offs(self, times: EventTimes, pool: np.ndarray) -> dict[int, float]:
        values, given = times.values, {}
        for part in self.wanted:
            if text := getattr(self.settings, key := f"{SPLITS[part]}_from"):
                given[part] = times.parsed(f"data.{key}", text)
        if given:
            return self._around(given, times, values[pool])
        cuts = splitting.cut_offs(values[pool], self.shares)
        if self.seen is not None and cuts:
            old = values[pool & self.seen].max(initial=self.seen_until or -np.inf)
            if min(cuts.values()) <= old:
                new = pool & (values > old)
                cuts = splitting.cut_offs(values[new], self._shares_of(new, pool))
                cuts = cuts or {TEST if TEST in self.wanted else VALID: values[new].min()}
        return cuts

    def _around(
        self, cuts: dict[int, float], times: EventTimes, values: np.ndarray
    ) -> dict[int, float]:
        """The cut-offs that the user gave, and one for the part that they leave open."""
        bounds = [values.min(), *cuts.values(), np.nextafter(values.max(), np.inf)]
        if (np.diff(bounds) <= 0).any():
            raise UserError(
                f"the rows run from {times.written(values.min())} to {times.written(values.max())}"
                "; data.valid_from and data.test_from must lie within that, in this order"
            )
        if VALID in self.shares and VALID not in cuts:
            earlier = values[values < cuts[TEST]]
            share = min(self.shares[VALID] * len(values) / len(earlier), 0.5)
            return cuts | splitting.cut_offs(earlier, {VALID: share})
        if TEST in self.shares and TEST not in cuts:
            share = self.shares[TEST] / sum(self.shares.values())
            return cuts | splitting.cut_offs(values[values >= cuts[VALID]], {TEST: share})
        return cuts

    def _require_order(self, times: EventTimes, starts: dict[int, float]) -> None:
        last = np.nanmax(times.values[self.parts == TRAIN])
        for part, start in starts.items():
            if last > start:
                raise UserError(
                    f"the training rows run until {times.written(last)}, past the first "
                    f"{TITLES[part]} row at {times.written(start)} in {times.column!r}; {_BEFORE}"
                )
        if self.is_asked and starts.get(VALID, -np.inf) > starts.get(TEST, np.inf):
            raise UserError(
                f"the validation rows are later than the test rows; swap them, {_OR_RANDOM}"
            )

    def _cannot_use_time(self, reason: str, is_risky: bool) -> bool:
        if self.is_asked:
            raise UserError(f"{reason}; name other rows or another data.time, {_OR_RANDOM}")
        if is_risky:
            self.findings.append(
                f"{reason}, so the scores may be better than on later rows; give data.path all "
                "the rows and drop the other paths, or accept this with data.split=random"
            )
        else:
            self.notes.append(f"{reason[0].upper()}{reason[1:]}.")
        return False
