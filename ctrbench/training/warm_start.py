"""Starting from an earlier run's weights, with fields that have grown since."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor, nn

from ctrbench.config.model import is_ensemble
from ctrbench.config.schema import DataSettings
from ctrbench.data.dataset import prepare
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.prepare.build import Parent
from ctrbench.data.prepare.trained_rows import FILE, TrainedRows
from ctrbench.data.rows import Rows
from ctrbench.errors import UserError
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.models.build import build_model
from ctrbench.runs.folder import RunFolder
from ctrbench.training import checkpoint
from ctrbench.training.restore import check_scores

_FREE_TO_CHANGE = ("_target_", "dropout", "init_std")


def check_same_model(earlier: Mapping[str, Any], model: Mapping[str, Any], folder: Path) -> None:
    if is_ensemble(earlier):
        raise UserError(
            f"{folder} is an ensemble, which cannot be trained further; warm-start its members "
            "and blend those, or train it on all rows with `ctrbench refit`"
        )
    for key, value in earlier.items():
        if key not in _FREE_TO_CHANGE and model.get(key) != value:
            setting = "model" if key == "name" else f"model.{key}"
            raise UserError(
                f"{setting} is {model.get(key)}, but {folder} was trained with {value}; "
                "init_from needs the same model"
            )


def parent_data(run: RunFolder) -> Parent:
    encoder = Encoder.load(run.path)
    if run.result["format"] > 1 or (run.path / FILE).exists():
        return Parent(encoder, TrainedRows.load(run.path / FILE))
    # The first format has no record of its rows, but its files may still be there.
    with suppress(UserError):
        again = prepare(DataSettings(**run.config["data"]))
        if again.fingerprint == run.result["fingerprints"]["data"]:
            return Parent(encoder, TrainedRows.load(pa.BufferReader(again.trained_rows)))
    return Parent(encoder, None)


@torch.no_grad()
def copy_weights(
    model: nn.Module,
    settings: Mapping[str, Any],
    tables: Collection[str],
    encoder: Encoder,
    parent: RunFolder,
) -> None:
    """Each new id starts as what the parent made of its value, so every row scores as before."""
    before = Encoder.load(parent.path)
    earlier = build_model(settings, before.feature_dict)
    state = earlier.state_dict()
    checkpoint.load_into(state, parent.weights)
    check_scores(parent, settings, earlier.eval())
    sources = {
        new.name: new.in_terms_of(old)
        for new, old in zip(encoder.fields, before.fields, strict=True)
    }
    sizes = {field.name: field.vocab_size for field in before.fields}
    # What a constructor works out from the vocabularies, such as offsets, stays as it now is.
    fresh = build_model(settings, before.feature_dict).state_dict()
    for name, weight in model.state_dict().items():
        owner = model.get_submodule(name.rpartition(".")[0])
        if name in tables and isinstance(owner, EmbeddingDict):
            state[name] = _grown(
                state[name], {field: sizes[field] for field in owner.spans}, sources
            )
        elif name in tables and len(state[name]) == sum(sizes.values()):
            state[name] = _grown(state[name], sizes, sources)
        elif not weight.is_floating_point() and torch.equal(state[name], fresh[name]):
            state[name] = weight
        if state[name].shape != weight.shape:
            raise UserError(
                f"the vocabularies have grown, and it is unknown which rows of {name} belong to "
                "which field; hold it in an EmbeddingDict, or train without init_from"
            )
    model.load_state_dict(state)


def _grown(table: Tensor, sizes: dict[str, int], sources: dict[str, Rows]) -> Tensor:
    """`table` has the rows of the fields in `sizes`, one field after another."""
    blocks = []
    for name, start in zip(sizes, accumulate(sizes.values(), initial=0), strict=False):
        source = sources[name].map(torch.from_numpy)
        rows = table.view(len(table), -1)[start + source.ids]
        blocks.append(
            rows[:, 0] if source.values is None else (source.values[..., None] * rows).sum(1)
        )
    return torch.cat(blocks).view(-1, *table.shape[1:])
