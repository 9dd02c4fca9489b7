"""Print what this machine can do at best, on all its threads."""

import json
import timeit

import torch

from ctrbench.training.devices import has_bf16


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=8))


square, out = torch.rand(2048, 2048), torch.empty(2048, 2048)
blocked = square.to_mkldnn()
source, target = torch.ones(2, 1 << 26)  # far larger than any cache
copy = seconds(lambda: target.copy_(source))
# Which library multiplies faster depends on the processor.
product = min(
    seconds(lambda: torch.mm(square, square, out=out)),
    seconds(lambda: square.numpy() @ square.numpy()),
    seconds(lambda: torch.nn.functional.linear(blocked, blocked)),
)
rates = {
    "flops": 2 * 2048**3 / product,
    "bytes": 2 * source.nbytes / copy,
    "threads": torch.get_num_threads(),
    "bf16": has_bf16(torch.device("cpu")),
    "gpu": torch.cuda.is_available() and torch.cuda.get_device_name(),
}
print(json.dumps(rates))
