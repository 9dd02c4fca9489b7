"""Fields for the cycles in a time: its hour, its weekday, and whether it falls on a weekend."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import ResolvedData
from ctrbench.data.columns.times import guess_format, seconds, time_part
from ctrbench.data.encode.categorical import DerivedField
from ctrbench.data.training_rows import TrainingRows


class TimeField(DerivedField):
    saved_as, kind = "timestamp", "time"

    @classmethod
    def requested(cls, settings: ResolvedData, columns: Sequence[str]) -> Iterator[Self]:
        for column in settings.timestamp:
            for part in dict.fromkeys(settings.time_parts):
                name = f"{column}_{part}"
                while name in columns:
                    name += "_"
                yield cls(name, column, settings, {"part": part})

    def fit(self, rows: TrainingRows) -> None:
        if "format" not in self.state:
            self.state["format"] = self.settings.time_format or rows.sample.read(
                self.column, lambda cells: guess_format(cells, self.settings.missing)
            )
        super().fit(rows)

    def derive(self, cells: pa.Array) -> np.ndarray:
        moments = seconds(cells, self.state["format"], self.settings.missing)
        return time_part(moments, self.state["part"])

    def read_with(self, options: Mapping[str, Any]) -> None:
        self.state["format"] = options.get("time_format") or self.state["format"]
        super().read_with(options)
