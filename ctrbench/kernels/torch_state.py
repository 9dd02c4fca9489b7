"""torch's generators and threads, which belong to the whole process and so to the user too."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

_CPU = torch.device("cpu")
_turn = threading.RLock()


@contextmanager
def borrowed(device: torch.device = _CPU) -> Iterator[None]:
    """One thread at a time may seed torch or draw from it, and leaves its generators as they were.

    Generators of our own would not do: a user's model draws from torch's, as `nn.Dropout` does.
    """
    with _turn, torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield


def seed(number: int, device: torch.device) -> None:
    """Unlike `torch.manual_seed`, it leaves the other GPUs alone."""
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(number)


def _forget_turn() -> None:
    global _turn
    _turn = threading.RLock()  # the thread that held it was not copied


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_turn)
    # A child would wait for ever for its parent's OpenMP threads. Ended, they start again at need.
    if _end_threads := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        os.register_at_fork(before=partial(_end_threads, 1))  # omp_pause_soft
    else:
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))
