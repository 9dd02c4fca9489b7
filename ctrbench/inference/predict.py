"""`ctrbench predict`: one probability for each row of a raw file."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv
from tqdm import tqdm

from ctrbench.arrays import probabilities, to_arrow
from ctrbench.data.cells import as_text
from ctrbench.data.read.paths import shards
from ctrbench.errors import UserError
from ctrbench.files import atomic
from ctrbench.inference.output import writable
from ctrbench.inference.trained import TrainedModel
from ctrbench.inference.unseen import Unseen
from ctrbench.report.spreadsheet import defused, defused_row

SCORE = "probability"
_ENDING = re.compile(r"\.((?P<text>csv|tsv|txt)(\.gz|\.zst)?|parquet|pq)$")


def predict(model: TrainedModel, path: Path, out: Path, keep: Sequence[str] = ()) -> Unseen:
    """Write the columns in `keep` and the scores to `out`, which appears whole or not at all."""
    if SCORE in keep:
        raise UserError(f"the scores are written as {SCORE!r}, so that column cannot be kept")
    if not (ending := _ENDING.search(out.name)):
        raise UserError(f"--out is {out}; use a name that ends in .csv, .tsv or .parquet")
    out = writable(out, model.folder, shards(path))
    unseen = Unseen(model.encoder.feature_dict)

    def batches(advance: Callable[[int], object]) -> Iterator[pa.RecordBatch]:
        for chunk, rows, logits in model.scored_chunks(path, labelled=False):
            unseen.add(rows)
            advance(len(rows))
            kept = {name: as_text(chunk[name]) for name in keep}
            yield pa.record_batch([*kept.values(), to_arrow(probabilities(logits))], [*kept, SCORE])

    bar = tqdm(desc="Scoring", unit=" rows", unit_scale=True, disable=None, leave=False)
    with bar, atomic(out) as draft:
        if ending["text"]:
            _write_text(draft, batches(bar.update), "\t" if ending["text"] == "tsv" else ",")
        else:
            _write_parquet(draft, batches(bar.update))
    return unseen


def _write_parquet(path: Path, batches: Iterator[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    first = next(batches)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def _write_text(path: Path, batches: Iterator[pa.RecordBatch], separator: str) -> None:
    first, header = next(batches), io.StringIO()
    names = first.schema.names
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(defused_row(names))
    with pa.output_stream(path) as file:  # compressed, if the name ends in .gz or .zst
        file.write(header.getvalue().encode())
        for batch in chain([first], batches):
            *kept, scores = batch.columns
            batch = pa.record_batch([*map(defused, kept), scores], names)
            # Arrow quotes all text or none, and ids are best left as bare as they came.
            try:
                file.write(_lines(batch, separator, "none"))
            except pa.ArrowInvalid:
                file.write(_lines(batch, separator, "needed"))


def _lines(batch: pa.RecordBatch, separator: str, quoting: str) -> pa.Buffer:
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(batch, sink, options)
    return sink.getvalue()
