"""Choosing the pairs and triples of fields whose statistics tell what the fields alone do not.

It is boosting on a sample of the training rows: a simple additive model is fitted to the single
fields, and the combination that best explains its errors joins it, again and again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ctrbench.data.blocks import Blocks
from ctrbench.data.cells import combined
from ctrbench.data.encode.field import Field
from ctrbench.data.encode.keytable import KeyTable
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingRows

_MOST_CHOSEN = 16
_MOST_FIELDS = 24  # that are paired
_MOST_PARTS = 3
_SHORTLIST = 40
_LEAST_GAIN = 12  # in log likelihood, beyond what chance gives
_LIFTS = 9

Combination = tuple[int, ...]


def choose_combinations(
    fields: Sequence[Field], taken: Sequence[Sequence[Field]], rows: TrainingRows
) -> list[list[Field]]:
    # Counted from all other folds, a rate would betray its own fold's labels to the fitted fields.
    blocks = replace(rows.blocks[rows.sample_rows], ordered=True)
    keys = list(threaded_map(lambda field: field.row_keys(rows.sample), fields))
    model = _AdditiveModel(blocks)

    def cells(parts: Combination) -> np.ndarray:
        return _cells(combined([keys[part] for part in parts]), blocks, model.rate)

    def shortlist(new: Iterable[Combination], kept: dict) -> dict[Combination, np.ndarray]:
        found = [(model.gain(own), parts, own) for parts, own in kept.items()]
        for parts, own in zip(new := list(new), threaded_map(cells, new), strict=True):
            found = sorted([*found, (model.gain(own), parts, own)], key=lambda each: -each[0])
            del found[_SHORTLIST:]
        found.sort(key=lambda each: -each[0])
        return {parts: own for gain, parts, own in found if gain > _LEAST_GAIN}

    places = {field.name: place for place, field in enumerate(fields)}
    tried = {tuple(sorted(places[field.name] for field in parts)) for parts in taken}
    singles = [
        cells((at,)) if (at,) in tried else KeyTable().number(combined([own]))
        for at, own in enumerate(keys)
    ]
    worth = [model.gain(own) for own in singles]
    model.add([blocks.numbers, *singles, *(cells(parts) for parts in tried if len(parts) > 1)])
    paired = sorted(np.argsort(worth)[::-1][:_MOST_FIELDS].tolist())
    chosen: list[Combination] = []
    new: set[Combination] = set(combinations(paired, 2))
    candidates: dict[Combination, np.ndarray] = {}
    while len(chosen) < _MOST_CHOSEN and (candidates := shortlist(sorted(new - tried), candidates)):
        tried |= new
        chosen.append(best := next(iter(candidates)))
        model.add([candidates.pop(best)])
        if len(best) < _MOST_PARTS:
            new = {tuple(sorted({*best, other})) for other in paired if other not in best}
    return [[fields[part] for part in parts] for parts in chosen]


def _cells(keys: np.ndarray, blocks: Blocks, rate: float) -> np.ndarray:
    """Each row's place in a coarse grid of the count and the click rate that it sees."""
    table = KeyTable()
    slots = table.number(keys) - 1
    levels, lifts = blocks.seen_by_rows(slots, len(table), rate)[0].T
    steps = np.rint(np.arcsinh(2 * lifts) * 1.6).clip(-(_LIFTS // 2), _LIFTS // 2) + _LIFTS // 2
    return (np.floor(levels / 2) * _LIFTS + steps).astype(np.int16)


class _AdditiveModel:
    """A row's logit is the sum of one number for its cell in each term."""

    def __init__(self, blocks: Blocks) -> None:
        self.weights, self.clicks = blocks.tallies.T.astype(np.float64)
        self.rate = float(np.clip(self.clicks.sum() / self.weights.sum(), 1e-6, 1 - 1e-6))
        self.logits = np.full(len(self.weights), np.log(self.rate / (1 - self.rate)))
        self._move(0)

    def gain(self, cells: np.ndarray) -> float:
        """In log likelihood, from one step of Newton's method, less what chance would give."""
        errors, noise = np.bincount(cells, self.errors), np.bincount(cells, self.errors**2)
        return float(((errors**2 - noise) / (np.bincount(cells, self.curvature) + 5)).sum() / 2)

    def add(self, terms: list[np.ndarray]) -> None:
        for cells in terms * 2:  # the second round mends the overlaps of the first
            step = np.bincount(cells, self.errors) / (np.bincount(cells, self.curvature) + 5)
            self._move(step.clip(-2, 2)[cells])

    def _move(self, change: np.ndarray | float) -> None:
        self.logits += change
        rates = 1 / (1 + np.exp(-self.logits))
        self.errors = self.clicks - self.weights * rates
        self.curvature = self.weights * rates * (1 - rates)
