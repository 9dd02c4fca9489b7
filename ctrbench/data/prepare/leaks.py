"""Columns that seem to know the label, since they were filled in after the click or from it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from ctrbench.data.cells import as_text, keys, take
from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.numbers import numbers
from ctrbench.data.encode.cross import CombinedField
from ctrbench.data.encode.field import Field
from ctrbench.data.prepare.row_keys import starts_of_runs
from ctrbench.data.rows import Rows
from ctrbench.metrics import auc

_ROWS_PER_CLASS = 20_000
_SAMPLE_ROWS = 10_000
_GROUPED_ROWS = 300_000
_NUMBERS = ("numeric", "integer", "linear")


class FieldScores:
    """What each field alone says of the validation rows: its ids' click rates in training."""

    def __init__(self, fields: Sequence[Field], train: Rows, valid: Rows) -> None:
        self.fields, self.click_rate = fields, float(valid.labels.mean())
        train, valid = _balanced(train), _balanced(valid)
        self.labels, prior = valid.labels, train.labels.mean()
        self.scores = np.empty((len(fields), len(valid)))
        bounds = [0, *accumulate(field.width for field in fields)]
        for at, field in enumerate(fields):
            own = slice(*bounds[at : at + 2])
            ids, amounts = train.ids[:, own].ravel(), np.abs(_values(train, own))
            clicks = np.bincount(ids, (amounts * train.labels[:, None]).ravel(), field.vocab_size)
            rates = (clicks + prior) / (np.bincount(ids, amounts.ravel(), field.vocab_size) + 1)
            lift = np.log(rates / (1 - rates) * (1 - prior) / prior)
            self.scores[at] = (lift[valid.ids[:, own]] * _values(valid, own)).sum(axis=1)
        self.aucs = [auc(self.labels, scores) for scores in self.scores]

    def together(self, without: str | None = None) -> float:
        """The AUC of a logistic regression on the fields' scores, less those of one column."""
        kept = [at for at, field in enumerate(self.fields) if without not in field.columns]
        x = self.scores[sorted(kept, key=lambda at: -self.aucs[at])[:100]].T
        x = np.column_stack([np.ones(len(x)), x])
        weights = np.zeros(x.shape[1])
        for _ in range(8):  # Newton's method, with a penalty that keeps a perfect field finite
            rates = 1 / (1 + np.exp(-(x @ weights).clip(-30, 30)))
            curvature = x.T * (rates * (1 - rates)) @ x + 3 * np.eye(len(weights))
            weights += np.linalg.solve(curvature, x.T @ (self.labels - rates) - 3 * weights)
        return auc(self.labels, x @ weights)


def leaks(scores: FieldScores, chunks: Sequence[Chunk], labels: np.ndarray) -> list[str]:
    """One finding for each suspect column. `labels` are those of all the chunks' rows."""
    if np.bincount(scores.labels, minlength=2).min() < 3:  # so few are often sorted by chance
        return []
    plain = [field for field in scores.fields if not isinstance(field, CombinedField)]
    signs = dict(_computed_from_labels(plain, chunks, labels))
    alone: dict[str, float] = {}
    for at, field in enumerate(plain):  # they come first
        alone[field.column] = max(alone.get(field.column, 0), scores.aucs[at])
        if sign := _sign(scores, at):
            signs.setdefault(field.column, sign)
    return [
        f"column {column!r} may leak the label: {sign}. Alone it gives validation AUC "
        f"{alone[column]:.3f}, and a linear model falls from {scores.together():.3f} to "
        f"{scores.together(without=column):.3f} without it. If it is not known before the click, "
        "put it in data.ignore"
        for column, sign in signs.items()
    ]


def _sign(scores: FieldScores, at: int) -> str | None:
    field, alone = scores.fields[at], scores.aucs[at]
    others, clicks = (scores.scores[at][scores.labels == label] for label in (0, 1))
    if alone >= 0.98:
        return "it all but tells the clicks from the other rows"
    for usual, telling, least, rows in (
        (others, clicks, 0.05, "clicks"),
        (clicks, others, 0.3, "rows without a click"),
    ):
        value = np.median(usual)
        varies, differ = np.mean(usual != value), np.mean(telling != value)
        if (
            varies <= differ / 100
            and differ >= least
            and differ * min(map(len, (usual, telling))) >= 10
        ):
            return f"only {rows} have more than one value in it"
    is_number = field.kind in _NUMBERS
    if _holds_ids(field):
        return None
    # Above this score, at most one row in a hundred is no click.
    strays = 0.01 * 0.3 * scores.click_rate / (1 - scores.click_rate)
    certain = clicks > np.quantile(others, 1 - min(strays, 0.01), method="higher")
    if certain.mean() >= 0.3 and certain.sum() >= 30:
        return f"{'a range' if is_number else 'a set'} of its values holds nothing but clicks"
    is_strong = is_number and alone >= 0.85 and len(clicks) >= 30
    if is_strong and alone > scores.together(field.column) + 0.03:
        return "it tells more than all other columns together"
    return None


def _holds_ids(field: Field) -> bool:
    """An item's id may well tell much, and an integer column with many tokens may be one."""
    if field.kind not in _NUMBERS:
        return field.vocab_size > 300
    return field.kind == "integer" and len(field.vocabulary or ()) > 300


def _computed_from_labels(
    fields: Sequence[Field], chunks: Sequence[Chunk], labels: np.ndarray
) -> Iterator[tuple[str, str]]:
    """Numbers such as a user's click rate, worked out over these very rows."""
    first, head = chunks[0], labels[: min(chunks[0].rows, _SAMPLE_ROWS)]
    ids = [f.column for f in fields if f.state.get("distinct", 0) >= 100 and f.kind != "multi"]
    # A small count is taken for a code.
    amounts = {
        f.column: f
        for f in fields
        if f.kind in _NUMBERS or (f.kind == "categorical" and f.state.get("distinct", 0) <= 10)
    }

    def read(name: str, cells: pa.Array) -> np.ndarray:
        field = amounts[name]
        return numbers(cells, field.state.get("decimal") or "point", field.settings.missing, False)

    sample = {name: read(name, as_text(first[name][: len(head)])) for name in amounts}
    sample = {name: np.nan_to_num(own) for name, own in sample.items()}
    sample = {name: own for name, own in sample.items() if own.min() < own.max()}
    for group in ids:
        own = keys(as_text(first[group][: len(head)]))
        order = np.argsort(own, kind="stable")
        is_pair = np.diff(own[order]) == 0
        left, right = order[:-1][is_pair], order[1:][is_pair]
        chosen = None
        for name in [name for name in sample if name != group and len(left) >= 20]:
            steps = sample[name][right] - sample[name][left]
            if _counts_own_click(steps, head[left], head[right]):
                del sample[name]
                yield name, f"it counts the clicks of each {group!r} so far, the row's own too"
            elif np.mean(steps != 0) < min(0.02, np.mean(np.diff(sample[name]) != 0) / 2):
                if chosen is None:
                    groups, chosen = _some_groups(chunks, group)
                values = read(name, _cells(chunks, name, chosen))
                if _fixes_the_clicks(values, groups, labels[chosen]):
                    del sample[name]
                    yield (
                        name,
                        f"it was computed from the clicks of each {group!r}, held-out ones too",
                    )
    for name, own in sample.items():
        for whole in (1, 100):  # a share or a percentage
            is_rate = own.min() >= 0 and own.max() <= whole and (own % 1).any()
            if is_rate and abs(own.mean() / whole - head.mean()) < 0.25 * head.mean():
                chosen = _some_groups(chunks, name)[1]
                if _is_own_rate(read(name, _cells(chunks, name, chosen)) / whole, labels[chosen]):
                    yield name, "it is the click rate of the rows that share it, held-out ones too"


def _some_groups(chunks: Sequence[Chunk], name: str) -> tuple[np.ndarray, np.ndarray]:
    """All the rows of some of a column's values: their keys, and which rows they are."""
    found = np.concatenate([keys(as_text(chunk[name])) for chunk in chunks])
    chosen = (found != 0) & (found % np.uint64(len(found) // _GROUPED_ROWS + 1) == 0)
    return found[chosen], chosen


def _counts_own_click(steps: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a number rises on the row of a click, in a file that runs either way in time."""
    telling = before != after
    return int(telling.sum()) >= 20 and any(
        min(fits.mean(), fits[telling].mean()) > 0.95 for fits in (steps == after, -steps == before)
    )


def _is_own_rate(rates: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the rows with a value x have a click rate far closer to x than chance allows."""
    rate, value, sizes = np.unique(rates, return_inverse=True, return_counts=True)
    by_chance = sizes * rate * (1 - rate)
    tested = by_chance >= 1
    errors = np.square(np.bincount(value, labels) - sizes * rate)[tested] / by_chance[tested]
    return len(errors) >= 8 and bool(errors.mean() < 0.05)


def _fixes_the_clicks(values: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> bool:
    """Whether groups of one size and value vary far less in their clicks than chance would have it.

    No number that is known beforehand can take the chance out of independent rows.
    """
    order = np.argsort(groups)
    starts = starts_of_runs(groups[order])
    sizes, clicks = (
        np.diff(starts, append=len(order)),
        np.add.reduceat(labels[order], starts, dtype=int),
    )
    values = np.nan_to_num(values[order][starts])
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 65)))
    size_class = np.where(sizes < 16, sizes, 4 * np.log2(sizes)).astype(int)
    _, kind = np.unique(np.searchsorted(edges, values) * 1000 + size_class, return_inverse=True)
    rate = (np.bincount(kind, clicks) / np.bincount(kind, sizes))[kind]
    peers = np.bincount(kind)[kind]
    # A single row's label is not tested against anything, and neither is a group without peers.
    by_chance = sizes * rate * (1 - rate) * (1 - 1 / peers) * (sizes > 1)
    if np.count_nonzero(by_chance) < 50:
        return False
    found = np.square(clicks - sizes * rate)[by_chance > 0] / by_chance[by_chance > 0]
    return bool(found.mean() < 0.5)


def _cells(chunks: Sequence[Chunk], name: str, chosen: np.ndarray) -> pa.Array:
    masks = np.split(chosen, np.cumsum([chunk.rows for chunk in chunks])[:-1])
    picked = (take(c[name], np.flatnonzero(mask)) for c, mask in zip(chunks, masks, strict=True))
    return pa.concat_arrays(list(map(as_text, picked)))


def _balanced(split: Rows) -> Rows:
    """Up to `_ROWS_PER_CLASS` rows of each class, from all over the split."""
    classes = (np.flatnonzero(split.labels == label) for label in (0, 1))
    return split[
        np.concatenate([own[:: len(own) // _ROWS_PER_CLASS + 1].copy() for own in classes])
    ]


def _values(rows: Rows, columns: slice) -> np.ndarray:
    return np.ones(rows.ids[:, columns].shape) if rows.values is None else rows.values[:, columns]
