"""From settings and data to a trainer that is ready for its first step."""

import math

import numpy as np
import torch
from torch import nn

from ctrbench.config.schema import ResolvedSettings, Settings
from ctrbench.data.dataset import Dataset
from ctrbench.errors import BadSetting, UserError
from ctrbench.features import FeatureDict
from ctrbench.kernels import torch_state
from ctrbench.metrics import metrics
from ctrbench.models.build import build_model, parameter_shapes, shift_bias
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.recipes import Recipe
from ctrbench.training import defaults, devices, memory, tensorboard, warm_start
from ctrbench.training.distributed import Ranks
from ctrbench.training.loader import Loader
from ctrbench.training.loop import Trainer
from ctrbench.training.probe import Behaviour, probe, shrunk, user_code
from ctrbench.training.replay import Replay

_ANY_FIELDS: FeatureDict = {n: {"kind": "categorical", "vocab_size": 2, "tokens": 1} for n in "ab"}


def check_training(settings: Settings) -> None:
    """Refuse what is wrong with the model and its training, whatever the data."""
    devices.check_precision(settings.trainer.precision, devices.choose_device(settings.device))
    try:
        parameter_shapes(settings.model, _ANY_FIELDS)
    except Exception as error:  # any other may come from wanting the real fields, which come later
        if isinstance(error, BadSetting) and error.key.removeprefix("model.") in settings.model:
            raise
    if settings.trainer.tensorboard:
        tensorboard.check_installed()
    if settings.init_from is not None:
        parent = RunFolder(settings.init_from)
        if (status := parent.result["status"]) != "done":
            raise UserError(f"init_from needs a finished run, and {parent.path} is {status}")
        parent.verify()
        warm_start.check_same_model(parent.config["model"], settings.plain()["model"], parent.path)


def resolved(settings: Settings, dataset: Dataset) -> ResolvedSettings:
    """The settings with nothing left to follow the data. Refuses a run that could not finish."""
    settings, model = _with_defaults(settings, dataset)
    valid = dataset.valid
    if settings.trainer.monitor == "group_auc" and len(valid):
        found = metrics(valid.labels, np.zeros(len(valid)), valid.weights, valid.groups)
        if found.get("group_auc") is None:
            raise UserError(
                "trainer.monitor is group_auc, but no validation group has both a click and a "
                "non-click; set data.group, or monitor logloss"
            )
    if dataset.logit_offset and not model.has_bias:
        raise UserError(
            "data.negative_rate is undone through the model's `bias`, which in this model is not "
            "simply added to the logit; give that attribute another name"
        )
    device = devices.choose_device(settings.device)
    memory.check_fits(_needs(settings, dataset, model), settings.trainer.memory_limit_gb, device)
    return settings


def memory_needed(settings: Settings, dataset: Dataset) -> int:
    settings, model = _with_defaults(settings, dataset)
    return sum(_needs(settings, dataset, model))


def _needs(settings: ResolvedSettings, dataset: Dataset, model: Behaviour) -> memory.Needs:
    scored_rows = max(len(dataset.valid), len(dataset.test))
    return memory.needs(settings, dataset.encoder.feature_dict, model, scored_rows)


def new_trainer(
    settings: ResolvedSettings, dataset: Dataset, ranks: Ranks, refit: Recipe | None = None
) -> Trainer:
    """Seeds torch. With `refit`, it repeats that run's schedule."""
    features, train = dataset.encoder.feature_dict, dataset.train
    behaviour = _behaviour(settings, dataset)
    device = devices.choose_device(settings.device)
    torch_state.seed(settings.seed, device)
    model = build_model(settings.model, features)
    _shrink_default_embeddings(model)
    if settings.init_from is not None:
        parent = RunFolder(settings.init_from)
        warm_start.copy_weights(model, settings.model, behaviour.tables, dataset.encoder, parent)
        shift_bias(model, -dataset.logit_offset)
    elif behaviour.has_bias:
        # From the base rate, the first steps need not be spent on finding it.
        rate = float(np.average(train.labels, weights=train.weights))
        shift_bias(model, math.log(rate / (1 - rate)))
    loader = Loader(train, settings.trainer.batch_size, settings.seed, device, ranks)
    parts = model.to(device), behaviour, loader, dataset.valid, settings
    return Replay(refit, *parts) if refit else Trainer(*parts)


@torch.no_grad()
def _shrink_default_embeddings(model: nn.Module) -> None:
    """torch starts them with a spread of 1, from which no sum over fields ever recovers."""
    weights = [m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    for weight in weights:
        spread = float(weight.std()) if weight.numel() > 1 else 0
        if (
            weight.requires_grad
            and spread > 0.3
            and abs(spread - 1) < 0.05 + 4 / weight.numel() ** 0.5
        ):
            weight *= 0.01


def _with_defaults(settings: Settings, dataset: Dataset) -> tuple[ResolvedSettings, Behaviour]:
    model = _behaviour(settings, dataset)
    rows = len(dataset.train)
    optimizer, trainer = defaults.resolve(model, rows, settings.optimizer, settings.trainer)
    parent = settings.init_from and str(RunFolder(settings.init_from).path.resolve())
    filled = {"data": dataset.settings, "optimizer": optimizer, "trainer": trainer}
    return ResolvedSettings.filled(settings.replace(init_from=parent, **filled)), model


def _behaviour(settings: Settings, dataset: Dataset) -> Behaviour:
    features = dataset.encoder.feature_dict
    with user_code(settings.model["name"]):
        memory.check_can_be_built(settings.model, shrunk(features))
        return probe(settings.model, features, has_values=dataset.train.values is not None)
