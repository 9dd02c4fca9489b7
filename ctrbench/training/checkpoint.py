"""Tensors on disk, as safetensors: written atomically, and loaded with no code run."""

import errno
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ctrbench.errors import UserError
from ctrbench.files import atomic


def save(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    with atomic(path) as draft:
        try:
            contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
            save_file(contiguous, draft, {"notes": json.dumps(notes)})
        except SafetensorError as error:  # it keeps only the text of the system's error
            code = errno.ENOSPC if os.strerror(errno.ENOSPC) in str(error) else errno.EIO
            raise OSError(code, str(error), str(path)) from error


@torch.no_grad()
def load_into(tensors: Mapping[str, Tensor], path: Path) -> Any:
    """Fill `tensors` from the file, one at a time, and return its notes."""
    try:
        with safe_open(path, "pt") as file:
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            if shapes != {name: tuple(tensor.shape) for name, tensor in tensors.items()}:
                raise UserError(f"{path} does not fit the model that its run describes")
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            return json.loads((file.metadata() or {}).get("notes", "null"))
    except (SafetensorError, OSError) as error:
        raise UserError(f"{path} is missing, cut short or damaged ({error})") from error
