"""Synthetic rows in Criteo's format, with planted effects of order 1, 2 and 3.

The effects are the same for every seed; the seed draws the rows.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

SAMPLE_ROWS = 100_000
_CHUNK_ROWS = 100_000

# Distinct ids in C1..C26, of the real log's order of magnitude, drawn by Zipf's law.
_CARDINALITIES = (
    *(1_500, 600, 10_000_000, 2_000_000, 300, 12, 12_000, 600, 4, 90_000, 5_500, 8_000_000, 3_000),
    *(16, 15_000, 5_000_000, 10, 5_500, 2_000, 4, 7_000_000, 8, 12, 300_000, 100, 140_000),
)
_ZIPF = 1.012
_MISSING_IDS = {2: 0.03, 3: 0.03, 11: 0.03, 15: 0.03, 18: 0.44, 20: 0.03, 23: 0.03, 25: 0.44}
# I1..I13: the mean and spread of the count's logarithm, and the share of empty cells.
_COUNTS = (
    *((0.6, 1.2, 0.45), (1.8, 2.2, 0), (1.9, 1.4, 0.21), (1.6, 1.0, 0.22), (7.2, 2.6, 0.03)),
    *((3.3, 1.8, 0.22), (1.4, 1.5, 0.04), (2.0, 1.2, 0), (3.6, 1.6, 0.04), (-0.2, 0.7, 0.45)),
    *((0.5, 1.0, 0.04), (-0.8, 1.2, 0.77), (1.6, 1.1, 0.22)),
)

# Products of one number per id, over fields with few ids, so that 100,000 rows can teach them.
_INTERACTIONS = {(5, 13): 0.6, (16, 22): 0.6, (8, 21): 0.5, (5, 8, 16): 0.8, (13, 21, 22): 0.7}
_ID_EFFECT = 0.15
_COUNT_EFFECT = 0.18
_BIAS = -1.72  # about one click in four rows

_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def write_criteo(path: str | Path, rows: int, seed: int = 0) -> None:
    """Write tab-separated rows with no header: a label, 13 counts and 26 hexadecimal ids."""
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with pa.output_stream(path) as file:
        for start in range(0, rows, _CHUNK_ROWS):
            random = np.random.default_rng([seed, start])
            csv.write_csv(_draw(min(_CHUNK_ROWS, rows - start), random), file, options)


def _draw(rows: int, random: np.random.Generator) -> pa.Table:
    logits = np.full(rows, _BIAS)
    columns = []
    for index, (mean, spread, missing_share) in enumerate(_COUNTS):
        size = random.standard_normal(rows)
        missing = random.random(rows) < missing_share
        logits += np.where(missing, 0, (-1) ** index * _COUNT_EFFECT * size)
        columns.append(pa.array(np.exp(mean + spread * size).astype(np.int64), mask=missing))

    ranks = [_zipf(random.random(rows), cardinality) for cardinality in _CARDINALITIES]
    for index, rank in enumerate(ranks):
        ids = _scramble(rank, index)
        missing = random.random(rows) < _MISSING_IDS.get(index, 0)
        logits += np.where(missing, 0, _ID_EFFECT * 3**0.5 * (ids / 2**31 - 1))
        digits = _HEX_PAIRS[ids.astype("<u4").view(np.uint8)].view("S8")
        columns.append(pa.array(digits, pa.binary(8), mask=missing).cast(pa.string()))

    for fields, strength in _INTERACTIONS.items():
        logits += strength * np.prod([_factor(f)[ranks[f]] for f in fields], axis=0)

    labels = pa.array((random.logistic(size=rows) < logits).astype(np.int8))
    return pa.table([labels, *columns], names=[str(index) for index in range(len(columns) + 1)])


def _zipf(uniform: np.ndarray, cardinality: int) -> np.ndarray:
    """Ranks from 0, by inverting the distribution function of a truncated power law."""
    power = 1 - _ZIPF
    ranks = (1 + uniform * ((cardinality + 1) ** power - 1)) ** (1 / power) - 1
    return np.minimum(ranks.astype(np.uint32), cardinality - 1)


def _scramble(ranks: np.ndarray, field: int) -> np.ndarray:
    """A one-to-one mix of 32 bits, so that an id says nothing of its rank."""
    bits = ranks + np.uint32((field + 1) << 24)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):
        bits = (bits ^ (bits >> 15)) * np.uint32(multiplier)
    return bits ^ (bits >> 16)


def _factor(field: int) -> np.ndarray:
    """One number per id, with mean 0 and variance 1, so that a product has no lower-order part."""
    cardinality = _CARDINALITIES[field]
    shares = np.diff(np.arange(1, cardinality + 2) ** (1 - _ZIPF))
    signs = np.random.default_rng(field).choice([-1.0, 1.0], cardinality)
    signs[1] = -signs[0]
    signs -= np.average(signs, weights=shares)
    return signs / np.sqrt(np.average(signs**2, weights=shares))
