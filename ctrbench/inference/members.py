"""Trained models joined into an ensemble, and an ensemble taken apart again."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from ctrbench.config.model import ENSEMBLE, is_ensemble
from ctrbench.data.encode.field import Field
from ctrbench.data.rows import Rows
from ctrbench.inference.trained import TrainedModel
from ctrbench.models.ensemble import Ensemble


def combine(models: Sequence[TrainedModel], weights: Iterable[float]) -> TrainedModel:
    """The model whose logit is the weighted sum of theirs. It shares their tensors.

    Those of weight 0 are left out, and an ensemble among them gives its members. Files are read
    as the first model reads them.
    """
    fields: dict[str, Field] = {}
    members, modules = [], []
    given = [(m, float(weight)) for m, weight in zip(models, weights, strict=True) if weight]
    for model, weight in ((m, w * share) for whole, w in given for m, share in members_of(whole)):
        own = model.encoder.fields
        members.append(
            {
                "model": dict(model.settings),
                "weight": weight,
                # A multi-valued field gains values when it is widened.
                "values": any(field.has_values or field.kind == "multi" for field in own),
                "fields": {field.name: _added(field, fields) for field in own},
            }
        )
        modules.append(model.module)
    encoder = given[0][0].encoder.with_fields(list(fields.values()))
    module = Ensemble(encoder.feature_dict, members, modules).eval()
    module.to(next(module.parameters()).device)
    return TrainedModel(encoder, module, ENSEMBLE | {"members": members})


def members_of(model: TrainedModel) -> list[tuple[TrainedModel, float]]:
    """With their weights. Any other model is its own only member."""
    if not is_ensemble(model.settings):
        return [(model, 1.0)]
    fields, found = {field.name: field for field in model.encoder.fields}, []
    for member, part in zip(model.settings["members"], _parts(model), strict=True):
        own = [_named(fields[shared], name) for name, shared in member["fields"].items()]
        trained = TrainedModel(model.encoder.with_fields(own), part.model, member["model"])
        found.append((trained, part.weight))
    return found


def original_names(model: TrainedModel) -> dict[str, str]:
    """For each field, what the model that learned it calls it."""
    members = model.settings["members"] if is_ensemble(model.settings) else []
    names = {shared: name for member in members for name, shared in member["fields"].items()}
    return {name: names.get(name, name) for name in model.encoder.feature_dict}


def split_rows(model: TrainedModel, rows: Rows) -> list[Rows]:
    """Encoded rows as each of `members_of(model)` takes them."""
    if not is_ensemble(model.settings):
        return [rows]
    columns = (part.columns.tolist() for part in _parts(model))
    return [Rows(rows.ids, rows.values).map(lambda a, own=own: a[:, own]) for own in columns]  # type: ignore[misc]


def joined_rows(model: TrainedModel, by_member: Sequence[Rows]) -> Rows:
    """The reverse of `split_rows`, with the first member's labels."""
    if not is_ensemble(model.settings):
        return by_member[0]
    shape = len(by_member[0]), sum(field.width for field in model.encoder.fields)
    has_values = any(field.has_values for field in model.encoder.fields)
    ids, values = np.zeros(shape, np.int32), np.ones(shape, np.float32) if has_values else None
    for part, rows in zip(_parts(model), by_member, strict=True):
        ids[:, part.columns.tolist()] = rows.ids
        if values is not None and rows.values is not None:
            values[:, part.columns.tolist()] = rows.values
    return replace(by_member[0], ids=ids, values=values)


def _parts(model: TrainedModel) -> list[Any]:
    return list(model.module.get_submodule("members").children())


def _added(field: Field, fields: dict[str, Field]) -> str:
    """The name under which `fields` has this field, once it has been added if it is new."""
    for name in (f"{field.name}#{n}" if n > 1 else field.name for n in count(1)):
        if name not in fields:
            fields[name] = _named(field, name)
        elif not fields[name].encodes_as(field):
            continue
        break
    return name


def _named(field: Field, name: str) -> Field:
    return replace(field, name=name, state=deepcopy(field.state))
