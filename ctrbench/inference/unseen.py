"""How much of a file is new to the model."""

from collections import Counter
from dataclasses import dataclass, field

from ctrbench.inference.stream import EncodedChunk
from ctrbench.report import text


@dataclass
class Unseen:
    """Per field, the rows whose value was rare or absent in the training rows."""

    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, chunk: EncodedChunk) -> None:
        self.rows += len(chunk)
        self.counts.update(chunk.unseen)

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
