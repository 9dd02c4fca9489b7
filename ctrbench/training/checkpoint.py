"""Tensors on disk, as safetensors: written atomically, and loaded with no code run."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ctrbench.errors import UserError, require_readable
from ctrbench.files import atomic, memory_checksum


class Damaged(UserError):
    """A file of tensors that is not as it was written."""


def save(path: Path, tensors: Mapping[str, Tensor], notes: object = None) -> None:
    """A file with `notes` is a checkpoint. It is replaced often, so it holds its own checksum."""
    stored = {name: tensor.contiguous().cpu() for name, tensor in tensors.items()}
    header = {"notes": json.dumps(notes)}
    if notes is not None:
        header["checksum"] = _checksum(header["notes"], stored.values())
    with atomic(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode  # as the umask has it; safetensors makes its file private
        try:
            save_file(stored, draft, header)
        except SafetensorError as error:  # it keeps only the text of the system's error
            code = errno.ENOSPC if os.strerror(errno.ENOSPC) in str(error) else errno.EIO
            raise OSError(code, str(error), str(path)) from error
        if draft.stat().st_mode != mode:
            draft.chmod(mode)


@torch.no_grad()
def load_into(tensors: Mapping[str, Tensor], path: Path) -> Any:
    """Fill `tensors` from the file, one at a time, and return its notes."""
    require_readable(path)
    try:
        with safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            notes, recorded = header.get("notes", "null"), header.get("checksum")
            if recorded and recorded != _checksum(notes, map(file.get_tensor, names)):
                raise Damaged(f"{path} is damaged: its checksum differs from the recorded one")
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
            if shapes != {name: tuple(tensor.shape) for name, tensor in tensors.items()}:
                raise UserError(f"{path} does not fit the model that its run describes")
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            return json.loads(notes)
    except (SafetensorError, OSError) as error:
        raise Damaged(f"{path} is cut short or damaged ({error})") from error


def _checksum(notes: str, tensors: Iterable[Tensor]) -> str:
    each = (t.detach().reshape(-1).view(torch.uint8).numpy().data for t in tensors)
    return hashlib.sha256(repr([notes, *sorted(map(memory_checksum, each))]).encode()).hexdigest()
