"""New raw rows, encoded chunk by chunk for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctrbench.data.cells import as_text
from ctrbench.data.columns.targets import Targets
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.read.files import read_chunks
from ctrbench.data.read.paths import shards
from ctrbench.features import FeatureDict


@dataclass(frozen=True)
class EncodedChunk:
    ids: np.ndarray
    values: np.ndarray | None
    unseen: dict[str, int]  # per field, the rows whose value was rare or absent in training
    kept: dict[str, pa.StringArray]  # the columns asked for, as the file has them
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    feature_dict: FeatureDict | None = None  # that the ids follow

    def __len__(self) -> int:
        return len(self.ids)


def encoded_chunks(
    encoder: Encoder,
    path: str | Path,
    labelled: bool,
    keep: Sequence[str] = (),
    widen: bool = False,
) -> Iterator[EncodedChunk]:
    """One row for each row of a file, folder or glob, in order. Its columns may be in any order.

    With `labelled`, the label is needed, and so are the weight and group that training had.
    With `widen`, multi-valued fields gain token columns as longer cells come.
    """
    settings = encoder.settings
    label, targets = settings.label or "label", Targets(settings)
    for chunk in read_chunks(shards(path), settings, [*encoder.columns, label]):
        if labelled:
            chunk = chunk.without_blank_rows(label)
        kept = {name: as_text(chunk[name]) for name in keep}
        found = targets(chunk) if labelled else {}
        encoder = encoder.with_room([chunk]) if widen else encoder
        rows = encoder.encode(chunk)
        if chunk.rows:
            unseen = {name: int(np.count_nonzero(own)) for name, own in rows.unseen.items()}
            yield EncodedChunk(
                rows.ids, rows.values, unseen, kept, **found, feature_dict=encoder.feature_dict
            )
