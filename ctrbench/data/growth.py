"""The settings of a data set that continues an earlier encoder."""

from dataclasses import replace

from ctrbench.data.schema import ROLES, DataSettings
from ctrbench.errors import UserError

# Changing any of these would change what an id means.
_FIXED = (
    *("hash_buckets", "numeric_encoding", "numeric_bins", "exact_numbers", "merge_missing"),
    *("missing", "multi_separator", "pooling", "time_parts", "time_format", "decimal"),
)


def inherit(settings: DataSettings, earlier: DataSettings) -> DataSettings:
    """The earlier roles and encoding, with the new files and cut-off. A conflict is refused."""
    default = DataSettings()
    for setting in _FIXED:
        value, before = getattr(settings, setting), getattr(earlier, setting)
        if value not in (before, getattr(default, setting)):
            raise UserError(
                f"data.{setting} is {value}, but the earlier run has {before}; "
                "leave it out, or train from scratch"
            )
    roles = {name.casefold(): role for role in ROLES for name in getattr(earlier, role)}
    for role in (*ROLES, "ignore"):
        for name in getattr(settings, role):
            wanted = "ignore" if name.casefold() in map(str.casefold, settings.ignore) else role
            if (before := roles.get(name.casefold(), "ignore")) != wanted:
                raise UserError(
                    f"{name!r} is in data.{wanted}, but the earlier run has it in data.{before}; "
                    "keep its role, or train from scratch"
                )
    return replace(settings, **{key: getattr(earlier, key) for key in (*_FIXED, *ROLES, "ignore")})
