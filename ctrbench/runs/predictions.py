"""A split's scores as a Parquet file, one row for each row of the split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ctrbench.arrays import probabilities, to_arrow
from ctrbench.errors import UserError, require_readable

_ROW_GROUP = 1 << 20


def write(
    path: Path,
    labels: np.ndarray,
    logits: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    events: np.ndarray | None,
) -> None:
    def rows(start: int) -> pa.Table:
        part = slice(start, start + _ROW_GROUP)
        columns = {
            "label": labels[part].astype(np.int8),
            "logit": logits[part],
            "probability": probabilities(logits[part]),
        }
        extras = {"weight": weights, "group": groups, "event": events}
        columns |= {name: column[part] for name, column in extras.items() if column is not None}
        return pa.table({name: to_arrow(column) for name, column in columns.items()})

    first = rows(0)
    options = {"use_dictionary": ["label", "weight", "group"], "write_page_checksum": True}
    with pq.ParquetWriter(path, first.schema, **options) as writer:
        writer.write_table(first)
        for start in range(_ROW_GROUP, len(labels), _ROW_GROUP):
            writer.write_table(rows(start))


def read(path: Path, columns: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """The named columns that the file has, or all of them."""
    require_readable(path)
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            if not {"label", "logit"} <= set(file.schema_arrow.names):
                raise UserError(f"{path} does not hold a run's predictions")
            table = file.read(columns or None)
        return {name: _to_numpy(table[name]) for name in table.column_names}
    except (OSError, pa.ArrowException) as error:
        fix = "copy it again or repeat the run"
        raise UserError(f"{path} is cut short or damaged; {fix}") from error


def _to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """Arrow's own method imports pandas, which takes longer than a small run's whole output."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])
