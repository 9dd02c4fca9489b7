"""Filling in the data settings that a user left open: from the rows, or from a parent run."""

import numpy as np

from ctrbench.config.schema import ROLES, DataSettings, Encoding, Parsing, ResolvedData
from ctrbench.errors import UserError

MANY_ROWS = 500_000
"""From here on, interpolated numbers and averaged weights gain too little for their time."""
_MOST_VECTORS = 100_000_000
# These only decide which tokens get an id, or count. The rest decide what an id means.
_FREE_TO_CHANGE = ("min_count", "max_values")
_FIXED = [k for k in (*Encoding.model_fields, *Parsing.model_fields) if k not in _FREE_TO_CHANGE]


def resolve(settings: DataSettings, training_rows: int) -> ResolvedData:
    """An open `min_count` starts at 2, and the encoder may raise it by `least_count`."""
    is_small = training_rows < MANY_ROWS
    encoding = settings.numeric_encoding or ("interpolated" if is_small else "buckets")
    return ResolvedData.filled(
        settings,
        min_count=2,
        statistics="none",
        ordered_statistics=False,
        numeric_encoding=encoding,
        numeric_bins={"interpolated": 6, "buckets": 32}.get(encoding),
    )


def least_count(counts: np.ndarray, fields: int) -> int:
    """The lowest `min_count` that leaves an FFM on tokens with these counts at 1.6 GB."""
    most = _MOST_VECTORS // max(fields, 10)
    return 1 if len(counts) <= most else int(np.partition(counts, -most - 1)[-most - 1]) + 1


def inherit(settings: DataSettings, parent: DataSettings) -> DataSettings:
    """The parent's roles and encoding, with the new files. A conflict is refused."""
    default = DataSettings()
    for setting in _FIXED:
        value, before = getattr(settings, setting), getattr(parent, setting)
        if value not in (before, getattr(default, setting)):
            raise UserError(
                f"data.{setting} is {value}, but the earlier run has {before}; "
                "leave it out, or train from scratch"
            )
    roles = {name.casefold(): role for role in ROLES for name in getattr(parent, role)}
    for role in (*ROLES, "ignore"):
        for name in getattr(settings, role):
            wanted = "ignore" if name.casefold() in map(str.casefold, settings.ignore) else role
            if (before := roles.get(name.casefold(), "ignore")) != wanted:
                raise UserError(
                    f"{name!r} is in data.{wanted}, but the earlier run has it in data.{before}; "
                    "keep its role, or train from scratch"
                )
    ignored = list(dict.fromkeys([*parent.ignore, *settings.ignore]))
    return settings.replace(ignore=ignored, **{k: getattr(parent, k) for k in (*_FIXED, *ROLES)})
