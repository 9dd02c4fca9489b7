"""The defaults that follow the number of training rows."""

from dataclasses import replace

from ctrbench.data.schema import DataSettings


def follow_size(settings: DataSettings, training_rows: int) -> DataSettings:
    small = training_rows < 200_000
    encoding = settings.numeric_encoding or ("interpolated" if small else "buckets")
    return replace(
        settings,
        min_count=settings.min_count or (2 if small else 10),
        numeric_encoding=encoding,
        numeric_bins=settings.numeric_bins or {"interpolated": 6, "buckets": 32}.get(encoding),
    )
