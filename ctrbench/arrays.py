"""Small conversions that reading, scoring and recording share."""

import numpy as np
import pyarrow as pa


def probabilities(logits: np.ndarray) -> np.ndarray:
    """The sigmoid in float64: in float32 every logit above 17 would tie at 1."""
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def to_arrow(numbers: np.ndarray) -> pa.Array:
    """`pa.array`, whose own first call spends 0.3 s importing pandas."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)
