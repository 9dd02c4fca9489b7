"""Where raw chunks wait, and encoded rows go, while a data set is built: memory or a folder."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ctrbench.data.chunks import Chunk


class InMemory:
    def __init__(self) -> None:
        self._blocks: dict[str, list[np.ndarray]] = defaultdict(list)

    def park(self, chunk: Chunk) -> Chunk:
        """The same chunk, fit to be kept until all rows have been seen."""
        return chunk

    def set_aside(self, array: np.ndarray) -> np.ndarray:
        """The same array, fit to be kept until the rows are encoded."""
        return array

    def append(self, name: str, block: np.ndarray, rows: int) -> None:
        """Add to an array that will have `rows` rows in the end."""
        self._blocks[name].append(block)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate(blocks) for name, blocks in self._blocks.items()}


class OnDisk(InMemory, ExitStack):
    """Text is parsed once and parked by column, so that each later pass reads only what it needs.

    Files are written, not mapped: a full disk is then an error and not a crash.
    """

    def __init__(self, folder: Path) -> None:
        ExitStack.__init__(self)
        self._folder = folder
        self._files: dict[str, BinaryIO] = {}
        parked = folder / "parked"
        self._writer = self.enter_context(pa.OSFile(str(parked), "w"))
        self._reader = self.enter_context(pa.OSFile(str(parked)))
        parked.unlink()  # so that it goes with this process, however that ends

    def park(self, chunk: Chunk) -> Chunk:
        columns: dict[str, Callable[[], pa.Array]] = {}
        for name in chunk.columns:
            batch = pa.record_batch([chunk[name]], names=[""])
            start = self._writer.tell()
            with pa.ipc.new_stream(self._writer, batch.schema) as stream:
                stream.write(batch)
            columns[name] = partial(self._fetch, start, self._writer.tell() - start)
        return replace(chunk, columns=columns)

    def set_aside(self, array: np.ndarray) -> np.ndarray:
        with TemporaryFile(dir=self._folder) as file:
            file.write(array.data)
            file.flush()
            return np.memmap(file, array.dtype, "r", shape=array.shape)

    def _fetch(self, start: int, size: int) -> pa.Array:
        content = self._reader.get_stream(start, size).read_buffer(size)
        return pa.ipc.open_stream(content).read_next_batch()[0]

    def append(self, name: str, block: np.ndarray, rows: int) -> None:
        if name not in self._files:
            self._files[name] = self.enter_context((self._folder / f"{name}.npy").open("wb"))
            shape = (rows, *block.shape[1:])
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(self._files[name], header)
        self._files[name].write(block.data)

    def arrays(self) -> dict[str, np.ndarray]:
        for file in self._files.values():
            file.close()
        return mapped_arrays(self._folder)


def mapped_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")}
