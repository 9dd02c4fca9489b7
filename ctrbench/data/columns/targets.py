"""What a row has besides its features: a label, and perhaps a weight and a group."""

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import DataSettings
from ctrbench.data.cells import BadCell, as_text, keys, shown
from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.numbers import numbers

_CLICK = {"1", "+1", "true", "yes"}
_NO_CLICK = {"0", "-1", "false", "no"}


class Targets:
    """Reads chunks in turn, and remembers the labels so far, so that a third one is refused."""

    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings
        self.negative = list(settings.negative)
        self._no_click: set[str] = set()
        self._ungrouped = 0

    def __call__(self, chunk: Chunk) -> dict[str, np.ndarray]:
        """`labels`, and where the settings name their columns, `weights` and `groups`."""
        settings = self.settings
        found = {"labels": chunk.read(settings.label or "label", self._labels)}
        if settings.weight:
            found["weights"] = chunk.read(settings.weight, self._weights)
        if settings.group:
            found["groups"] = self._groups(chunk[settings.group])
        return found

    def _groups(self, array: pa.Array) -> np.ndarray:
        """A row without a group is one of its own: nothing says that such rows belong together."""
        groups = keys(as_text(array), self.settings.missing).view(np.int64)
        alone = np.flatnonzero(groups == 0)
        groups[alone] = self._ungrouped + np.arange(len(alone))
        self._ungrouped += len(alone)
        return groups

    def _labels(self, array: pa.Array) -> np.ndarray:
        coded = as_text(array).dictionary_encode()
        codes: np.ndarray = np.from_dlpack(coded.indices)
        classes = np.empty(len(coded.dictionary), np.uint8)
        for code, cell in enumerate(coded.dictionary):
            try:
                classes[code] = self._is_click(cell.as_py().strip())
            except ValueError as problem:
                held = f"holds {shown(coded.dictionary, code)}, {problem}"
                raise BadCell((codes == code).argmax(), held) from None
        return classes[codes]

    def _is_click(self, cell: str) -> bool:
        label, positive = _plain(cell), self.settings.positive
        if not label:
            raise ValueError("but every row needs a label; fill it in or remove the row")
        if positive is not None:
            if label == _plain(positive):
                return True
            self.negative = self.negative or [cell]
            if label in map(_plain, self.negative):
                return False
            raise ValueError(
                f"which is neither data.positive ({positive!r}) nor {self.negative[0]!r}; correct "
                "it, or list all the labels of rows without a click in data.negative"
            )
        if label in _NO_CLICK:
            self._no_click.add(label)
            if self._no_click >= {"0", "-1"}:
                raise ValueError(
                    "so there are three labels, -1, 0 and 1; if both others mean no click, set "
                    "data.positive=1 'data.negative=[0,-1]'"
                )
        elif label not in _CLICK:
            raise ValueError(
                "but labels are 0/1, -1/1 or true/false; correct it, or name the label of a click "
                "in data.positive"
            )
        return label in _CLICK

    def _weights(self, array: pa.Array) -> np.ndarray:
        weights = numbers(array, self.settings.decimal, strict=False)
        if (bad := ~((weights >= 0) & (weights <= 1e30))).any():
            cell = shown(as_text(array), bad.argmax())
            raise BadCell(bad.argmax(), f"holds {cell}, but a weight is a number from 0 to 1e30")
        return weights.astype(np.float32)


def _plain(label: str) -> str:
    """Equal for "1" and "1.0", "Yes" and "yes", and ">50K" and ">50K." (as the Adult set has)."""
    label = label.strip().casefold()
    try:
        return f"{float(label.replace(',', '.')):.15g}"
    except ValueError:
        return label.removesuffix(".")
