"""A model's logits for encoded rows."""

import numpy as np
import torch
from torch import nn

ROWS_AT_ONCE = 4096


@torch.no_grad()
def logits(model: nn.Module, ids: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    device, was_training = next(model.parameters()).device, model.training
    model.eval()
    out = torch.empty(len(ids), device=device)
    for start in range(0, len(ids), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        out[rows] = model(
            torch.tensor(ids[rows], device=device),
            None if values is None else torch.tensor(values[rows], device=device),
        )
    model.train(was_training)
    return out.cpu().numpy()
