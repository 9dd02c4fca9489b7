"""The role of each column: as the user names it, or else as its training cells suggest."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrbench.config.schema import ROLES, DataSettings, ResolvedData
from ctrbench.data.cells import BadCell, as_text, is_list, keys, matches, shown, trimmed
from ctrbench.data.chunks import UNNAMED, find_column, listed
from ctrbench.data.columns.numbers import decimal_mark, numbers, present, unreadable
from ctrbench.data.columns.times import looks_like_times
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingRows
from ctrbench.errors import UserError

_ID_NAME = re.compile(r"(?i:(^|[\W_]|user|item|movie)id)$|[a-z]I[dD]$")
_ROW_NAME = re.compile(r"(?i)(^|[\W_])(uuid|index|row|key)$")
_ID = r"[\w-]*\d[\w-]*"
_VECTOR = r"^\[?\s*(-?\d*\.\d+(e[-+]?\d+)?[\^|;,\s]+){2}"
_MOST_CODES = 10  # an integer column with no more values is a code, not a quantity
_MOST_STRAY_WORDS = 2  # such as "guest" among ids, which must not cost counts their order
_FEWEST_ROW_IDS = 20  # fewer cells can all differ by chance


def named_roles(settings: DataSettings, names: Collection[str], origin: str) -> dict[str, str]:
    """Each column that the settings name, as the file spells it, with its role or `ignore`."""

    def find(name: str) -> str:
        return find_column(name, names, origin)

    label = settings.label or ""
    labels = {label} if label in names else {n for n in names if n.casefold() == label.casefold()}
    roles = dict.fromkeys(map(find, settings.ignore), "ignore")
    for role in ROLES:
        for column in map(find, getattr(settings, role)):
            if column in labels:
                raise UserError(
                    f"{column!r} is the label, so it cannot be a feature; "
                    f"take it out of data.{role}"
                )
            if roles.setdefault(column, role) not in (role, "ignore"):
                raise UserError(
                    f"{column!r} is in both data.{roles[column]} and data.{role}; keep it in one"
                )
    for setting in ("weight", "group", "time"):
        if (name := getattr(settings, setting)) and find(name) in labels:
            raise UserError(f"data.{setting} is the label, {name!r}; name another column")
    return roles | dict.fromkeys(labels, "label")


def settle_roles(settings: ResolvedData, rows: TrainingRows) -> tuple[ResolvedData, dict[str, str]]:
    """Settings that list every role in file order, and why each dropped column was dropped."""
    sample = rows.sample
    roles = named_roles(settings, rows.names, sample.origin)
    weight, time = (
        name and find_column(name, rows.names, sample.origin)
        for name in (settings.weight, None if settings.split == "random" else settings.time)
    )
    unnamed = [name for name in rows.names if settings.infer and name not in (*roles, weight)]

    def guess(name: str) -> str:
        if UNNAMED.fullmatch(name):
            return "unnamed"
        if _is_constant(name, rows, settings):
            return "constant"
        role = sample.read(name, lambda array: _guess_role(name, array, settings))
        # Held-out rows lie beyond every training time, so only its cycles can be learned.
        return "orders the rows" if name == time and role != "timestamp" else role

    guesses = dict(zip(unnamed, threaded_map(guess, unnamed), strict=True))
    dropped = {name: reason for name, reason in guesses.items() if reason not in ROLES}
    roles |= guesses | dict.fromkeys(dropped, "ignore")
    lists = {role: [n for n in rows.names if roles.get(n) == role] for role in (*ROLES, "ignore")}
    if not any(lists[role] for role in ROLES):
        raise UserError(
            f"{sample.origin} has no column to learn from: each is the label, left out, constant "
            "or a row id; name one in data.categorical or data.numeric"
        )
    return settings.replace(**lists), dropped


def without_new_columns(
    settings: ResolvedData, rows: TrainingRows
) -> tuple[ResolvedData, dict[str, str]]:
    """For a warm start, whose model has no place for a field that its parent lacks."""
    known = {name.casefold() for role in ROLES for name in getattr(settings, role)}
    in_file = {name.casefold() for name in rows.names}
    lists = {
        role: [name for name in getattr(settings, role) if name.casefold() in in_file]
        for role in ("ignore", *(ROLES if rows.sample.sparse else ()))
    }
    settled, dropped = settle_roles(settings.replace(**lists), rows)
    if new := [n for role in ROLES for n in getattr(settled, role) if n.casefold() not in known]:
        raise UserError(
            f"the parent run has no field for {listed(new)}, and a warm start cannot add one; "
            "leave it out with data.ignore, or train without init_from"
        )
    return settings.replace(ignore=settled.ignore), dropped


def _is_constant(name: str, rows: TrainingRows, settings: DataSettings) -> bool:
    """Decided on all training rows, since a rare flag can be constant in a sample."""
    seen: set[int] = set()
    for chunk, mask, _ in rows.chunks:
        if len(found := keys(as_text(chunk[name]), settings.missing)[mask]):
            seen |= {found.min(), found.max()}
        if len(seen) > 1:
            return False
    return True


def _guess_role(name: str, array: pa.Array, settings: DataSettings) -> str:
    """A role, or the reason to drop the column."""
    # As tokens, an embedding's numbers would all be unknown, and would only slow training down.
    if matches(as_text(array[:1000]).unique(), _VECTOR).mean() > 0.5:
        return "lists of fractions"
    if is_list(array):
        return "multi"
    cells = as_text(array).unique()
    distinct = present(cells, settings.missing).drop_null().unique()
    if not len(distinct):
        return "categorical"
    all_differ = len(distinct) == len(array) >= _FEWEST_ROW_IDS
    is_id = bool(_ID_NAME.search(name))
    if looks_like_times(name, distinct) and not is_id:
        return "timestamp"
    if _looks_like_lists(trimmed(cells, settings.missing).drop_null(), settings.multi_separator):
        return "multi"

    words = unreadable(distinct)
    # Ids that only look like numbers: 007, more digits than a float holds, hexadecimal 12e45678.
    is_code = matches(distinct, r"^(0\d+|-?\d{16,}(\.0+)?|\d+e\d{3,})$").any()
    if not is_code and 0 < words.mean() < 0.1:
        _refuse_damaged_decimals(array, distinct, words)
    if is_code or words.mean() >= 0.1 or words.sum() > _MOST_STRAY_WORDS:
        return "row id" if all_differ else "categorical"

    decimal = settings.decimal or decimal_mark(array, settings.missing)
    values = numbers(distinct, decimal, strict=False)
    values = values[~np.isnan(values)]
    if (values != np.trunc(values)).any():
        return "numeric"
    if all_differ and (is_id or _ROW_NAME.search(name) or (np.diff(values) > 0).all()):
        return "row id"
    if np.abs(values).max() >= 2**53 and not is_id:
        return "numeric"
    if is_id or len(np.unique(values)) <= _MOST_CODES:
        return "categorical"
    return (
        "categorical" if _are_serial_numbers(numbers(array, decimal, strict=False)) else "integer"
    )


def _are_serial_numbers(values: np.ndarray) -> bool:
    """Ids fill their range, and one is often far commoner than the next. Quantities are smooth."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_next = np.diff(distinct) == 1
    low, high = np.sort([counts[:-1][is_next], counts[1:][is_next]], axis=0)
    is_telling = low + high >= 20
    if is_next.mean() < 0.3 or is_telling.sum() < 30:
        return False
    return bool(np.mean((high > 2 * low + 6)[is_telling]) > 0.3)


def _looks_like_lists(text: pa.StringArray, separator: str | None) -> bool:
    if matches(text, r"^\[.*\]$").all() and matches(text, "[, ]").any():
        return True  # as pandas writes a list
    if separator:
        return pc.match_substring(text, separator).true_count > 0
    # Prose, postcodes and grouped thousands have commas and spaces too, so those need more proof.
    of_ids = (
        matches(text, rf"^{_ID}(([,;] ?| ){_ID})*$").all()
        and matches(text, r"[,; ]\w.*[,; ]").any()
        and unreadable(text).mean() > 0.1
    )
    for mark in "^|,; " if of_ids else "^|":
        counts = pc.count_substring(text, mark).to_numpy()
        # The same count in every cell is a compound id, such as site|slot.
        if counts.min() < counts.max() and counts.mean() > 0.05:
            return True
    return False


def _refuse_damaged_decimals(array: pa.Array, distinct: pa.StringArray, words: np.ndarray) -> None:
    """One stray word must not quietly turn a column of prices into tokens."""
    if matches(distinct, r"^-?\d*[.,]\d*[1-9]").mean() > 0.5:
        raise BadCell(
            pc.index(trimmed(array), distinct[int(words.argmax())]).as_py(),
            f"holds {shown(distinct, words.argmax())} among numbers; correct it, list it in "
            "data.missing, or name the column in data.categorical",
        )
