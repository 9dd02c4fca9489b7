"""How much of a file is new to the model."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ctrbench.data.rows import Rows
from ctrbench.report import text


class Unseen:
    """Per field, the rows whose value was rare or absent in the training rows."""

    def __init__(self, fields: Iterable[str]) -> None:
        self.rows, self.counts = 0, Counter(dict.fromkeys(fields, 0))

    def add(self, rows: Rows) -> None:
        self.rows += len(rows)
        for name, unseen in zip(self.counts, rows.unseen.T, strict=True):
            self.counts[name] += int(np.count_nonzero(unseen))

    def shares(self) -> dict[str, float]:
        return {name: count / self.rows for name, count in self.counts.items()}

    def report(self) -> str:
        found = [
            [name, f"{count / self.rows:.1%}", f"{count:,} of {self.rows:,}"]
            for name, count in self.counts.most_common()
            if count
        ]
        if not found:
            return "No field has a value that was unseen or rare in training."
        table = text.aligned(found, left={0})
        return "\n  ".join(["Rows with a value that was unseen or rare in training:", *table])
