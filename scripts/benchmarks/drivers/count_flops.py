"""Print the operations in the matrix products that train a run's model on one row."""

import sys

import torch
from torch.utils.flop_counter import FlopCounterMode

from ctrbench.data.encode.encoder import Encoder
from ctrbench.models.build import build_model
from ctrbench.runs.folder import RunFolder

run = RunFolder(sys.argv[1])
fields, rows = Encoder.load(run.path).feature_dict, run.config["trainer"]["batch_size"]
tokens = sum(field.get("tokens", 1) for field in fields.values())
with torch.device("meta"), FlopCounterMode(display=False) as counter:
    build_model(run.config["model"], fields)(torch.zeros(rows, tokens, dtype=torch.int32))
print(3 * counter.get_total_flops() / rows)  # the backward pass has two for each forward one
