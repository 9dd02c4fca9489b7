"""One run over the processes that torchrun starts. Alone, every method here does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ctrbench.errors import RunError
from ctrbench.kernels.rows import RowGradient
from ctrbench.training.optimizer import Gradient


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    def share(self, start: int, stop: int) -> slice:
        """This process's part of the rows from `start` to `stop`."""
        bounds = (start + (stop - start) * r // self.size for r in (self.rank, self.rank + 1))
        return slice(*bounds)

    def total(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            with _peers():
                dist.all_reduce(tensor)
        return tensor

    def gathered(self, item: Any) -> list[Any]:
        """Every process's item, in rank order."""
        items = [item] * self.size
        if self.size > 1:
            with _peers():
                dist.all_gather_object(items, item)
        return items

    def summed(self, gradients: dict[str, Gradient], model: nn.Module) -> dict[str, Gradient]:
        """The gradients of the whole batch. Tables exchange only the rows that were read."""
        if self.size == 1:
            return gradients
        dense = {name: g for name, g in gradients.items() if isinstance(g, Tensor)}
        flat = self.total(torch.cat([gradient.flatten() for gradient in dense.values()]))
        parts = flat.split([gradient.numel() for gradient in dense.values()])
        summed: dict[str, Gradient] = {
            name: part.view(dense[name].shape) for name, part in zip(dense, parts, strict=True)
        }
        for name, gradient in gradients.items():
            if isinstance(gradient, RowGradient):
                pieces = map(RowGradient, *self._ragged(gradient.rows, gradient.values))
                summed[name] = RowGradient.joined(list(pieces), len(model.get_parameter(name)))
        return summed

    def _ragged(self, *tensors: Tensor) -> list[list[Tensor]]:
        """Every process's copy of tensors whose common length differs between processes."""
        lengths = torch.zeros(self.size, dtype=torch.int64, device=tensors[0].device)
        lengths[self.rank] = len(tensors[0])
        counts, copies = self.total(lengths).tolist(), []
        for tensor in tensors:
            padded = [tensor.new_empty(max(counts), *tensor.shape[1:]) for _ in counts]
            padded[self.rank][: len(tensor)] = tensor
            with _peers():
                dist.all_gather(padded, padded[self.rank].clone())
            copies.append([part[:count] for part, count in zip(padded, counts, strict=True)])
        return copies


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    with _peers():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


@contextmanager
def _peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise RunError(f"another process of this run died or cannot be reached: {cause}") from error
