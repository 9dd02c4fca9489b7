"""New raw rows, encoded chunk by chunk for scoring."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.targets import Targets
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.read.files import read_chunks
from ctrbench.data.read.paths import shards
from ctrbench.data.rows import Rows
from ctrbench.features import FeatureDict


def encoded_chunks(
    encoder: Encoder, path: str | Path, labelled: bool, widen: bool = False
) -> Iterator[tuple[Chunk, Rows, FeatureDict]]:
    """The rows of a file, folder or glob in order: raw, encoded, and the fields that they follow.

    With `labelled`, the label is needed, and so are the weight and group that training had.
    With `widen`, multi-valued fields gain id columns as longer cells come.
    """
    settings = encoder.settings
    label, targets = settings.label or "label", Targets(settings)
    for chunk in read_chunks(shards(path), settings, [*encoder.columns, label]):
        if labelled:
            chunk = chunk.without_blank_rows(label)
        found = targets(chunk) if labelled else {}
        encoder = encoder.with_room([chunk]) if widen else encoder
        rows = replace(encoder.encode(chunk), **found)
        if chunk.rows:
            yield chunk, rows, encoder.feature_dict
