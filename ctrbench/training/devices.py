"""Where a model runs, and in what precision."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from llvmlite.binding import get_host_cpu_features

from ctrbench.errors import UserError, require


def choose_device(name: str) -> torch.device:
    known = re.fullmatch(r"auto|cpu|cuda(:\d+)?", name) is not None
    require(known, "device", name, "auto, cpu, cuda or cuda:N")
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("auto", "cpu") and not count:
        return torch.device("cpu")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= count:
        found = f"only {count} GPU(s)" if count else "no GPU"
        raise UserError(
            f"device is {name}, but torch {torch.__version__} finds {found}; use device=cpu"
        )
    return torch.device("cuda", index)


def check_precision(name: str, device: torch.device) -> None:
    if name == "tf32" and device.type != "cuda":
        raise UserError("trainer.precision is tf32, which only GPUs have; use float32")
    if name == "bf16" and not has_bf16(device):
        raise UserError(
            f"trainer.precision is bf16, but this {'GPU' if device.type == 'cuda' else 'processor'}"
            " has no bfloat16 arithmetic, and emulating it is slower; use float32"
        )


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return any(map(get_host_cpu_features().get, ("avx512bf16", "amx-bf16")))


def bf16(enabled: bool, device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    if not enabled:  # torch 2.9 warns even when the setting is only read
        yield
        return
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
