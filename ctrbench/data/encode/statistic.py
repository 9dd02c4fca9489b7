"""Fields that tell a model how often a value was met in training, and how often it was clicked."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from ctrbench.data.blocks import levels_and_lifts
from ctrbench.data.chunks import Chunk
from ctrbench.data.encode.combinations import choose_combinations
from ctrbench.data.encode.cross import CombinedField, joint_name, named_crosses
from ctrbench.data.encode.field import Field
from ctrbench.data.encode.keytable import KeyTable
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingChunk, TrainingRows

_FEWEST_VALUES = 30  # with fewer, a value's own vector learns all that its click rate could tell


class StatisticField(CombinedField):
    """Two ids: one for the count's level, and one for that level and the sign of the lift.

    The second has the lift's size as its value, so a model learns how far to trust a click rate at
    each count. `arrays["tallies"]` has each key's count and clicks.
    """

    saved_as = kind = "statistic"

    @classmethod
    def derived(cls, fields: Sequence[Field], rows: TrainingRows) -> Iterator[Self]:
        settings = fields[0].settings
        if settings.statistics == "none":
            return
        chosen = [[field] for field in fields if field.distinct_keys > _FEWEST_VALUES]
        chosen += named_crosses(settings, fields)
        if settings.statistics == "pairs":
            chosen += choose_combinations(fields, chosen, rows)
        for parts in chosen:
            yield cls.of(f"rate({joint_name(parts)})", parts)

    @property
    def vocab_size(self) -> int:
        return 3 * (self.state["top_level"] + 1)

    @property
    def width(self) -> int:
        return 2

    @property
    def has_values(self) -> bool:
        return True

    def fit(self, rows: TrainingRows) -> None:
        seen = self._inherited(rows) if "tallies" in self.arrays else self._counted(rows)
        self._seen_in_training = rows.set_aside(seen)

    def _counted(self, rows: TrainingRows) -> np.ndarray:
        slots = self.number_rows(rows)
        count, clicks = rows.blocks.tallies.sum(0, np.float64)
        rate = self.state["rate"] = float(clicks / count)
        seen, self.arrays["tallies"] = rows.blocks.seen_by_rows(slots, len(self.numbers), rate)
        # Held-out rows may have higher counts than any training row saw.
        levels = seen[:: len(seen) // 100_000 + 1, 0]
        self.state["top_level"] = int(np.quantile(levels, 0.995, method="lower"))
        return seen

    def _inherited(self, rows: TrainingRows) -> np.ndarray:
        """A parent's tallies stay as they are, since its weights would misread larger counts."""
        keys = np.concatenate(list(self.training_keys(rows)))
        seen = self._seen_from_all(keys)
        if rows.seen is not None and rows.seen.any():  # their labels are in those tallies
            table, blocks = KeyTable(), rows.blocks[rows.seen]
            slots = table.number(keys[rows.seen]) - 1
            seen[rows.seen] = blocks.seen_by_rows(slots, len(table), self.state["rate"])[0]
        return seen

    def encode(self, chunk: Chunk) -> Rows:
        return self._encoded(self._seen_from_all(self.row_keys(chunk)))

    def encode_training(self, rows: TrainingChunk) -> Rows:
        seen, count = np.empty((len(rows.mask), 2), np.float32), np.count_nonzero(rows.mask)
        seen[rows.mask] = self._seen_in_training[rows.start : rows.start + count]
        if count < len(seen):
            seen[~rows.mask] = self._seen_from_all(self.row_keys(rows.chunk)[~rows.mask])
        return self._encoded(seen)

    def _seen_from_all(self, keys: np.ndarray) -> np.ndarray:
        numbers = self.numbers.get(keys)
        tallies = self.arrays["tallies"][numbers - 1] * (numbers > 0)[:, None]
        return levels_and_lifts(tallies, self.state["rate"])

    def _encoded(self, seen: np.ndarray) -> Rows:
        levels, lifts = seen.T
        first = 3 * np.minimum(levels, self.state["top_level"]).astype(np.int32)
        ids = np.stack([first, first + 1 + (lifts > 0)])
        values = np.stack([np.ones_like(lifts), np.abs(lifts)])
        return Rows(ids.T, values.T, unseen=levels == 0, missing=np.zeros(len(seen), bool))


def chosen_pairs(fields: Sequence[Field]) -> list[str]:
    statistics = (field for field in fields if isinstance(field, StatisticField))
    return [joint_name(field.parts) for field in statistics if len(field.parts) > 1]
