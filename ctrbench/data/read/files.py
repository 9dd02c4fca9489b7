"""Any supported file as chunks of raw rows."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from ctrbench.config.schema import DataSettings
from ctrbench.data.chunks import CHUNK_ROWS, Chunk, column_names, held, numbered
from ctrbench.data.read.delimited import DelimitedFile
from ctrbench.data.read.header import find_layout
from ctrbench.data.read.libffm import libffm_chunks, looks_like_libffm
from ctrbench.data.read.lines import head_lines
from ctrbench.data.threads import prefetched
from ctrbench.errors import UserError


def read_chunks(
    files: list[Path], settings: DataSettings, wanted: Collection[str]
) -> Iterator[Chunk]:
    """The files' rows in order. `wanted` names columns by which to recognise a header."""
    return prefetched(_all_chunks(files, settings, wanted), ahead=8)


def _all_chunks(
    files: list[Path], settings: DataSettings, wanted: Collection[str]
) -> Iterator[Chunk]:
    rows = 0
    for path in files:
        try:
            if len(files) > 1 and not path.stat().st_size:
                continue  # a worker that had no rows to write
            for chunk in _file_chunks(path, settings, wanted):
                rows += chunk.rows
                if chunk.rows:
                    yield chunk
        except (OSError, UnicodeError, pa.ArrowException) as error:
            raise UserError(f"cannot read {path}: {str(error).splitlines()[0][:200]}") from None
    if not rows:
        raise UserError(f"{files[0]} has no rows")


def _file_chunks(path: Path, settings: DataSettings, wanted: Collection[str]) -> Iterable[Chunk]:
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    if settings.format == "parquet" or (settings.format is None and is_parquet):
        return _parquet_chunks(path, settings)
    head = head_lines(path, settings.encoding)
    may_be_libffm = settings.format is None and not settings.columns and not settings.separator
    if settings.format == "libffm" or (may_be_libffm and looks_like_libffm(head)):
        return libffm_chunks(path, head, settings.encoding, settings.label or "label")
    return DelimitedFile(path, find_layout(path, head, settings, wanted), settings)


def _parquet_chunks(path: Path, settings: DataSettings) -> Iterator[Chunk]:
    from pyarrow import parquet

    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        header = file.schema_arrow.names
        if settings.header and settings.columns:
            if len(header) != len(settings.columns):
                count = len(settings.columns)
                raise UserError(f"{path} has {len(header)} columns, but data.columns names {count}")
            header = settings.columns
        names, start = column_names(header, str(path)), 1
        for batch in file.iter_batches(min(CHUNK_ROWS, 4_000_000 // max(len(names), 1))):
            arrays = [
                array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
                for array in batch.columns
            ]
            columns = held(dict(zip(names, arrays, strict=True)))
            yield Chunk(columns, len(batch), str(path), numbered(f"{path}, row", start))
            start += len(batch)
