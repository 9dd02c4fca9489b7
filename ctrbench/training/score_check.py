"""A few synthetic rows and their logits, saved with a run, to tell if its model still gives them.

They are scored on the CPU in torch operations. So the result does not depend on the device, and
loading a run compiles no kernel.
"""

from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import nn

from ctrbench.data.rows import Rows
from ctrbench.features import UNKNOWN, FeatureDict
from ctrbench.files import atomic
from ctrbench.kernels import torch_state
from ctrbench.kernels.runtime import torch_operations
from ctrbench.training import scoring

ROWS = 64
_ROWS_OF_ANY_ID = 16
_TOLERANCE = 1e-4  # of 1 + |logit|: far above rounding, and too little to move a metric
_NOISE_MARGIN = 10
_COARSE_MARGIN = 500  # where the caller lets torch multiply float32 matrices in bfloat16


def save(path: Path, model: nn.Module, features: FeatureDict, train: Rows) -> None:
    rows, device = _synthetic(features, train), next(model.parameters()).device
    as_trained = scoring.logits(model, rows)
    logits = _logits(model.cpu(), rows)
    model.to(device)
    # Two ways of scoring show how far this model's rounding goes, or its randomness if it has any.
    noise = np.nan_to_num(np.abs(logits - as_trained)).max()
    tolerance = _TOLERANCE * (1 + np.nan_to_num(np.abs(logits))) + _NOISE_MARGIN * noise
    with atomic(path) as draft:
        arrays = rows.parts() | {"logits": logits, "tolerance": tolerance}
        draft.write_bytes(safetensors.numpy.save(arrays))


def deviation(path: Path, model: nn.Module) -> float | None:
    """How far a CPU model's logits are from the saved ones at most. None if only by rounding."""
    saved = safetensors.numpy.load(path.read_bytes())
    logits = _logits(model, saved_rows(path))
    distances = np.abs(logits - saved["logits"])
    precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    tolerance = saved["tolerance"] * (_COARSE_MARGIN if precision in ("bf16", "tf32") else 1)
    agree = (distances <= tolerance) | ~np.isfinite(saved["logits"])
    return None if agree.all() else float(distances[~agree].max())


def saved_rows(path: Path) -> Rows:
    saved = safetensors.numpy.load(path.read_bytes())
    return Rows(saved["ids"], saved.get("values"))


def _logits(model: nn.Module, rows: Rows) -> np.ndarray:
    with torch_state.borrowed(), torch.autocast("cpu", enabled=False), torch_operations():
        return scoring.logits(model, rows)


def _synthetic(features: FeatureDict, train: Rows) -> Rows:
    """Each field comes from another training row, so that no real row is kept.

    Uniform ids would not do alone: most are rare, and their vectors too short to show a change in
    how they interact. Some rows have them all the same, and the first is "unknown" throughout.
    """
    random, fields, start = np.random.default_rng(0), [], 0
    for feature in features.values():
        own = slice(start, start := start + feature.get("tokens", 1))
        drawn = Rows(train.ids, train.values)[random.integers(len(train), size=ROWS)]
        ids = drawn.ids[:, own]
        any_ids = ids[:_ROWS_OF_ANY_ID]
        any_ids[:] = random.integers(feature["vocab_size"], size=any_ids.shape)
        ids[0] = UNKNOWN
        fields.append(Rows(ids, None if drawn.values is None else drawn.values[:, own]))
    return Rows.side_by_side(fields)
