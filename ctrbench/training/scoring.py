"""A model's logits for encoded rows."""

from functools import partial

import numpy as np
import torch
from torch import nn

from ctrbench.data.rows import Rows

ROWS_AT_ONCE = 4096


@torch.no_grad()
def logits(model: nn.Module, rows: Rows) -> np.ndarray:
    device, was_training = next(model.parameters()).device, model.training
    model.eval()
    out = torch.empty(len(rows), device=device)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        own = slice(start, start + ROWS_AT_ONCE)
        batch = Rows(rows.ids, rows.values)[own].map(partial(torch.tensor, device=device))
        out[own] = model(batch.ids, batch.values)
    model.train(was_training)
    return out.cpu().numpy()
