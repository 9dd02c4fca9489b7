"""`ctrbench importance`: how much worse a model scores when one field is shuffled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ctrbench.config.model import is_ensemble
from ctrbench.config.schema import Settings
from ctrbench.data.dataset import prepare
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.encode.statistic import StatisticField
from ctrbench.data.rows import Rows
from ctrbench.errors import UserError, require
from ctrbench.inference.members import joined_rows, members_of, original_names
from ctrbench.inference.stream import encoded_chunks
from ctrbench.inference.trained import TrainedModel
from ctrbench.kernels.runtime import tuned
from ctrbench.layers.field_pairs import FieldAwarePairs
from ctrbench.metrics import metrics, row_weights
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.recipes import Recipe, recipes
from ctrbench.training.warm_start import parent_data

_PAIRS_KEPT = 20


@dataclass
class Importance:
    rows: int
    repeats: int
    fields: list[dict[str, Any]]  # field, logloss_increase, auc_drop and their `_std`; worst first
    pairs: list[dict[str, Any]]  # FFM only: fields, strength; strongest first


def importance(model: TrainedModel, path: Path | None, rows: int, repeats: int) -> Importance:
    """On up to `rows` random rows of a labelled file, or else of the run's validation split."""
    require(rows >= 2, "--rows", rows, "2 or more")
    require(repeats >= 2, "--repeats", repeats, "2 or more, so that there is a spread")
    random = np.random.default_rng(0)
    if path:
        chunks = encoded_chunks(model.encoder, path, labelled=True)
        sample = _sample((encoded for _, encoded, _ in chunks), rows, random)
    else:
        sample = _sample([_validation(model)], rows, random)
    with tuned(torch.get_num_threads()):
        fields = _shuffled_losses(model, sample, repeats, random)
        return Importance(len(sample), repeats, fields, _strongest_pairs(model, sample))


def _validation(model: TrainedModel) -> Rows:
    assert model.folder is not None
    if "refit" in model.folder.result:
        raise UserError("a refit has no validation rows; name a labelled file: importance RUN FILE")
    members = zip(members_of(model), recipes(model.folder), strict=True)
    return joined_rows(model, [_validation_of(own.encoder, recipe) for (own, _), recipe in members])


def _validation_of(encoder: Encoder, recipe: Recipe) -> Rows:
    settings, fix = Settings(**recipe["settings"]), "name a labelled file: importance RUN FILE"
    try:
        parent = parent_data(RunFolder(settings.init_from)) if settings.init_from else None
        dataset = prepare(settings.data, parent)
    except UserError as error:
        raise UserError(f"the run's data cannot be read ({error}); {fix}") from error
    fields = zip(dataset.encoder.fields, encoder.fields, strict=False)
    if (
        dataset.fingerprint != recipe["fingerprints"]["data"]
        or dataset.encoder.feature_dict != encoder.feature_dict
        or not all(now.encodes_as(then) for now, then in fields)
    ):
        raise UserError(f"the run's data has changed since it was trained; {fix}")
    return dataset.valid


def _sample(blocks: Iterable[Rows], size: int, random: np.random.Generator) -> Rows:
    """The rows that draw the lowest lots, holding no more than twice as many at a time."""
    held: list[Rows] = []
    lots = np.empty(0)
    for block in blocks:
        drawn = random.random(len(block))
        own = np.sort(np.argsort(drawn)[:size])
        lots = np.append(lots, drawn[own])
        lowest = np.argsort(lots)[:size]
        held, lots = [Rows.stacked([*held, block[own]])[lowest]], lots[lowest]
    if not held or not row_weights(held[0].weights, len(lots)).any():
        raise UserError("there are no rows with any weight to measure on")
    return held[0]


def _shuffled_losses(
    model: TrainedModel, sample: Rows, repeats: int, random: np.random.Generator
) -> list[dict[str, Any]]:
    def losses(order: np.ndarray, columns: list[int]) -> tuple[float, float]:
        shuffled = Rows(sample.ids, sample.values).map(np.copy)
        for part in shuffled.parts().values():
            part[:, columns] = part[:, columns][order]
        found = metrics(sample.labels, model.score(shuffled), sample.weights)
        return found["logloss"], np.nan if found["auc"] is None else -found["auc"]

    # An ensemble may hold several encodings of one field, which are shuffled together.
    names, id_columns, found = original_names(model), defaultdict(list), []
    for field in model.encoder.fields:  # so are a field and its own count and click rate
        if isinstance(field, StatisticField) and len(field.parts) == 1:
            names[field.name] = field.parts[0].name
    owners = (names[field.name] for field in model.encoder.fields for _ in range(field.width))
    for column, name in enumerate(owners):
        id_columns[name].append(column)
    before = losses(np.arange(len(sample)), [])
    orders = [random.permutation(len(sample)) for _ in range(repeats)]
    for name in tqdm(id_columns, "Shuffling", unit=" fields", disable=None, leave=False):
        changes = np.array([losses(order, id_columns[name]) for order in orders]) - before
        row: dict[str, Any] = {"field": name}
        for key, change in zip(("logloss_increase", "auc_drop"), changes.T, strict=True):
            is_defined = not np.isnan(change).any()
            row[key] = float(change.mean()) if is_defined else None
            row[f"{key}_std"] = float(change.std(ddof=1)) if is_defined else None
        found.append(row)
    return sorted(found, key=lambda row: -row["logloss_increase"])


@torch.no_grad()
def _strongest_pairs(model: TrainedModel, sample: Rows) -> list[dict[str, Any]]:
    """A pair's strength is the standard deviation over rows of its term in the logit.

    The vectors are centred first, or a field that matters alone would lift all its pairs.
    """
    layer = next((m for m in model.module.modules() if isinstance(m, FieldAwarePairs)), None)
    if layer is None or is_ensemble(model.settings):
        return []
    names, table = list(model.encoder.feature_dict), layer.table
    device = table.weight.device
    first, second = torch.triu_indices(len(names), len(names), 1)
    step = max(1, 2**22 // (sample.ids.shape[1] * table.weight.shape[1]))

    def batches() -> Iterator[torch.Tensor]:
        for start in range(0, len(sample), step):
            rows = sample[start : start + step].map(partial(torch.tensor, device=device))
            vectors = table(rows.ids, rows.values).cpu()
            yield vectors.unflatten(2, (len(names) - 1, -1))  # (B, F, F − 1, K)

    centre = sum(vectors.sum(0) for vectors in batches()) / len(sample)
    sums = torch.zeros(2, len(first), dtype=torch.float64)
    for vectors in batches():
        vectors = vectors - centre
        terms = (vectors[:, first, second - 1] * vectors[:, second, first]).sum(2).double()
        sums += torch.stack([terms.sum(0), terms.square().sum(0)])
    mean, mean_square = sums / len(sample)
    strengths = (mean_square - mean.square()).clamp(min=0).sqrt().tolist()
    pairs = sorted(zip(strengths, combinations(names, 2), strict=True), reverse=True)
    return [{"fields": list(pair), "strength": strength} for strength, pair in pairs[:_PAIRS_KEPT]]
