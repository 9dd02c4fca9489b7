"""Signs that a data set's scores will mislead."""

from itertools import combinations

import numpy as np

from ctrbench.data.cells import as_text, key_of, keys
from ctrbench.data.chunks import UNNAMED, Chunk
from ctrbench.data.encode.field import Field
from ctrbench.data.prepare.splitting import SPLITS
from ctrbench.data.rows import Rows
from ctrbench.features import FeatureDict
from ctrbench.metrics import auc

_LEAK_AUC = 0.98
_ROWS_PER_CLASS = 4_000
_TITLES = {"train": "training", "valid": "validation", "test": "test"}


def row_keys(chunk: Chunk, label: str) -> np.ndarray:
    """One key per row from all its other raw cells, whatever the columns' order, case and roles."""
    total = np.zeros(chunk.rows, np.uint64)
    for name in chunk.columns:
        if name.casefold() != label.casefold() and not UNNAMED.fullmatch(name):
            found = keys(as_text(chunk[name]))
            found *= key_of(name.casefold()) | np.uint64(1)
            total += found
    return total


def shared_rows(rows: np.ndarray, parts: np.ndarray) -> list[str]:
    """`rows` has a key for each row's cells and label."""
    ordered = {name: rows[parts == part] for part, name in enumerate(SPLITS)}
    for found in ordered.values():
        found.sort()
    train = ordered["train"]
    repeats = np.count_nonzero(train[1:] == train[:-1]) / max(len(train), 1)
    findings = []
    for first, second in combinations(SPLITS, 2):
        known, asked = ordered[first], ordered[second]
        if not len(known) or not len(asked):
            continue
        count = np.count_nonzero(known[np.searchsorted(known[:-1], asked)] == asked)
        # Different events can look alike: a few in any large table, most in a very narrow one.
        by_chance = count / len(asked) <= min(4 * repeats, 0.01) or repeats > 0.6
        if not by_chance or (np.array_equal(known, asked) and len(known) > 20):
            findings.append(
                f"{count:,} of the {len(asked):,} {_TITLES[second]} rows "
                f"({count / len(asked):.1%}) are also {_TITLES[first]} rows, equal in every "
                "column; if they are the same events, the scores are too good"
            )
    return findings


def cut_cells(fields: list[Field]) -> list[str]:
    return [
        f"field {field.name!r} has cells of up to {longest:,} values, and only the last "
        f"{field.width:,} of each count; raise data.max_values to keep more"
        for field in fields
        if (longest := field.state.get("longest", 0)) > field.width
    ]


def leaks(feature_dict: FeatureDict, train: Rows, valid: Rows) -> list[str]:
    """Fields whose click rates per token, from training rows, all but sort the validation rows."""
    (train_ids, train_values, clicked), (ids, values, labels) = _balanced(train), _balanced(valid)
    if min(labels.sum(), (1 - labels).sum()) < 3:  # so few rows are often sorted by chance
        return []
    findings, start = [], 0
    for name, feature in feature_dict.items():
        own = slice(start, start := start + feature.get("tokens", 1))
        size = max(train_ids[:, own].max(), ids[:, own].max()) + 1
        tokens, amounts = train_ids[:, own].ravel(), np.abs(train_values[:, own])
        clicks = np.bincount(tokens, (amounts * clicked[:, None]).ravel(), size)
        lift = (clicks + clicked.mean()) / (np.bincount(tokens, amounts.ravel(), size) + 1)
        scores = ((lift[ids[:, own]] - clicked.mean()) * values[:, own]).sum(axis=1)
        if (alone := auc(labels, scores)) >= _LEAK_AUC:
            findings.append(
                f"field {name!r} alone gives validation AUC {alone:.3f}, so it may leak the label; "
                "if it is not known before the click, put its column in data.ignore"
            )
    return findings


def _balanced(split: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A few thousand rows of each class, from all over the split."""
    classes = (np.flatnonzero(split.labels == label) for label in (0, 1))
    rows = np.concatenate([own[:: len(own) // _ROWS_PER_CLASS + 1].copy() for own in classes])
    ids = split.ids[rows]
    values = np.ones(ids.shape) if split.values is None else split.values[rows]
    return ids, values, split.labels[rows].astype(np.int64)
