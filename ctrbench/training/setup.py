"""From settings and data to a trainer that is ready for its first step."""

import math
from dataclasses import replace

import numpy as np
import torch

from ctrbench.config.schema import Settings
from ctrbench.data.dataset import Dataset
from ctrbench.data.encode.encoder import Encoder
from ctrbench.errors import UserError, require
from ctrbench.features import FeatureDict
from ctrbench.metrics import metrics
from ctrbench.models.build import build_model, shift_bias
from ctrbench.runs.folder import RunFolder
from ctrbench.training import defaults, devices, memory, tensorboard, warm_start
from ctrbench.training.distributed import Ranks
from ctrbench.training.loader import Feed
from ctrbench.training.loop import Trainer

_ANY_FIELDS: FeatureDict = {name: {"kind": "categorical", "vocab_size": 2} for name in "ab"}


def check_training(settings: Settings) -> None:
    """Refuse what is wrong with the model and its training, whatever the data."""
    settings.optimizer.check()
    settings.trainer.check()
    require(0 <= settings.seed < 2**32, "seed", settings.seed, "0 or more, below 2³²")
    devices.check_precision(settings.trainer.precision, devices.choose_device(settings.device))
    defaults.resolve(settings.model["name"], 1, 1, settings.optimizer, settings.trainer)
    with torch.device("meta"):
        build_model(settings.model, _ANY_FIELDS)
    if settings.trainer.tensorboard:
        tensorboard.check_installed()
    if settings.init_from is not None:
        parent = RunFolder(settings.init_from)
        if (status := parent.result["status"]) != "done":
            raise UserError(f"init_from needs a finished run, and {parent.path} is {status}")
        warm_start.check_same_model(parent.config["model"], settings.model, parent.path)


def resolved(settings: Settings, dataset: Dataset) -> Settings:
    """The settings with nothing left to follow the data. Refuses a run that could not finish."""
    optimizer, trainer = defaults.resolve(
        settings.model["name"],
        len(dataset.train),
        len(dataset.encoder.feature_dict),
        settings.optimizer,
        settings.trainer,
    )
    trainer.threads = trainer.threads or torch.get_num_threads()
    valid = dataset.valid
    if trainer.monitor == "group_auc":
        found = metrics(valid.labels, np.zeros(len(valid)), valid.weights, valid.groups)
        if found.get("group_auc") is None:
            raise UserError(
                "trainer.monitor is group_auc, but no validation group has both a click and a "
                "non-click; set data.group, or monitor logloss"
            )
    needs = memory.needs(settings.model, dataset.encoder.feature_dict, optimizer, trainer)
    memory.check_fits(needs, trainer.memory_limit_gb, devices.choose_device(settings.device))
    parent = settings.init_from and str(RunFolder(settings.init_from).path.resolve())
    return replace(
        settings, data=dataset.settings, optimizer=optimizer, trainer=trainer, init_from=parent
    )


def new_trainer(settings: Settings, dataset: Dataset, ranks: Ranks) -> Trainer:
    """Takes resolved settings, and seeds torch."""
    features, train = dataset.encoder.feature_dict, dataset.train
    torch.manual_seed(settings.seed)
    model = build_model(settings.model, features)
    if settings.init_from is None:
        # From the base rate, the first steps need not be spent on finding it.
        rate = float(np.average(train.labels, weights=train.weights))
        shift_bias(model, math.log(rate / (1 - rate)))
    else:
        parent = RunFolder(settings.init_from)
        known = Encoder.load(parent.path).feature_dict
        warm_start.copy_weights(model, settings.model, known, parent.weights)
        shift_bias(model, -dataset.logit_offset)
    device, given = devices.choose_device(settings.device), settings.trainer
    feed = Feed(train, given.batch_size or 1, settings.seed, device, ranks)
    return Trainer(
        model.to(device), feed, dataset.valid, settings.optimizer, given, dataset.logit_offset
    )
