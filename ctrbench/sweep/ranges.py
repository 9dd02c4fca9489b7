"""The values of one swept setting. A `range` may be huge, so it is counted and never listed."""

import math
from fractions import Fraction
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from ctrbench.config.overrides import choices
from ctrbench.errors import UserError

_MOST_SAMPLES = 100


def size(override: Override) -> int:
    if not isinstance(override.value(), RangeSweep):
        return len(choices(override))
    start, stop, step = _bounds(override)
    return max(0, math.ceil((stop - start) / step)) if step else 0


def value_at(override: Override, index: int) -> int | float:
    """One value of a `range`."""
    values: Any = override.value()
    start, _, step = _bounds(override)
    kind = int if isinstance(values.range(), range) else float
    return kind(start + index * step)


def samples(override: Override) -> list[str]:
    """Words that touch every value, or the bounds where the values are many."""
    values: Any = override.value()
    if isinstance(values, IntervalSweep):
        bounds: list[Any] = [values.start, values.end]
        if not (all(map(math.isfinite, bounds)) and bounds[0] <= bounds[1]):
            raise UserError(f"{override.input_line} needs finite bounds, the lower one first")
        if "log" in values.tags and bounds[0] <= 0:
            raise UserError(f"{override.input_line} is on a log scale; start it above 0")
        if isinstance(values.start, float):  # shows up a setting that takes whole numbers only
            bounds.append(bounds[0] + (bounds[1] - bounds[0]) / math.pi)
    elif (count := size(override)) == 0:
        raise UserError(f"{override.input_line} has no values; a range stops before its end")
    elif isinstance(values, RangeSweep):
        indices = range(count) if count <= _MOST_SAMPLES else (0, 1, count - 1)
        bounds = [value_at(override, index) for index in indices]
    else:
        return choices(override)
    return [f"{override.key_or_group}={value}" for value in bounds]


def _bounds(override: Override) -> list[Fraction]:
    """A range's start, stop and step as they were typed, so that 3 steps of 0.1 make 0.3."""
    values: Any = override.value()
    numbers = values.start, values.stop, values.step
    if not all(map(math.isfinite, numbers)):
        raise UserError(f"{override.input_line} needs finite bounds")
    return [Fraction(str(number)) for number in numbers]
