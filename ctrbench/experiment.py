"""One run: data → model → fit → evaluate → record."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ctrbench.config.model import model_class, model_settings, shorthand_values
from ctrbench.config.schema import ResolvedSettings, Settings
from ctrbench.data.dataset import Dataset, prepare
from ctrbench.data.prepare import trained_rows
from ctrbench.data.rows import Rows
from ctrbench.errors import IdOutOfRange, RunError, UserError
from ctrbench.files import atomic
from ctrbench.kernels import torch_state
from ctrbench.kernels.runtime import tuned
from ctrbench.metrics import metrics
from ctrbench.runs import code
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.recipes import REPEATED, Recipe
from ctrbench.runs.shortcomings import last_gain
from ctrbench.training import checkpoint, distributed, resuming, score_check, setup, tensorboard
from ctrbench.training.devices import choose_device
from ctrbench.training.distributed import Ranks
from ctrbench.training.loop import Trainer
from ctrbench.training.warm_start import parent_data

log = logging.getLogger(__name__)


def check(settings: Settings) -> None:
    """Refuse all that can be refused before any data is read."""
    settings.data.require_files()
    setup.check_training(settings)
    code.record(model_class(settings.model))  # now, while the files are those that were imported


def run(
    settings: Settings,
    parent: Path,
    overrides: dict[str, Any] | None = None,
    on_folder: Callable[[RunFolder], None] = lambda folder: None,
    refit: Recipe | None = None,
) -> RunFolder | None:
    """Train and record a run in a new folder. Of several processes, the first has the folder.

    With `refit`, it trains on all rows, and repeats that run's schedule in place of validating.
    """
    check(settings)
    started = time.perf_counter()
    dataset = _data(settings, refit)
    prepare_s = time.perf_counter() - started
    settings = setup.resolved(settings, dataset)
    with distributed.joined(choose_device(settings.device)) as team:
        _check_same_data(team, dataset)
        if team.rank:
            _follow(settings, dataset, team, refit)
            return None
        folder = RunFolder.create(
            parent,
            settings.plain(),
            shorthands=shorthand_values(settings.model),
            overrides=overrides or {},
            monitor=settings.trainer.monitor,
            init_from=settings.init_from,
            resumed_from_step=None,
            code=code.record(model_class(settings.model)),
            fingerprints={
                "data": dataset.fingerprint,
                "test": dataset.test_fingerprint,
                "parent": resuming.parent_fingerprint(settings.init_from),
            },
            split=dataset.split,
            findings=dataset.findings,
            timing={"prepare_s": prepare_s},
            **({"refit": {key: refit[key] for key in REPEATED}} if refit else {}),
        )
        on_folder(folder)
        with folder.recording():
            _lead(settings, dataset, team, folder)
    return folder


def resume(folder: RunFolder, device: str | None = None) -> RunFolder | None:
    """Go on from the folder's checkpoint, or from the start. `device` replaces its own."""
    if folder.result["status"] == "done":
        return folder
    resuming.check_folder(folder)
    settings = saved_settings(folder.config)
    settings = settings.replace(device=device or settings.device)
    check(settings)
    resuming.check_parent(folder, settings.init_from)
    dataset = _data(settings, refit := folder.result.get("refit"))
    resuming.check_data(folder, dataset)
    settings = setup.resolved(settings, dataset)
    with distributed.joined(choose_device(settings.device)) as team:
        if team.rank:
            _follow(settings, dataset, team, refit, folder.checkpoint)
            return None
        with folder.recording():
            folder.update(resumed_from_step=0, code=code.record(model_class(settings.model)))
            _lead(settings, dataset, team, folder)
    return folder


def saved_settings(config: dict[str, Any]) -> Settings:
    """From a run's config.yaml or a sweep's plan. It imports the model's class."""
    settings = Settings(**config)
    return settings.replace(model=model_settings(settings.model))


def train(settings: Settings, dataset: Dataset) -> nn.Module:
    """The fitted model alone: no file is written."""
    setup.check_training(settings)
    with _trainer(setup.resolved(settings, dataset), dataset, Ranks()) as trainer:
        trainer.fit()
    return trainer.model


def _data(settings: Settings, refit: Recipe | None = None) -> Dataset:
    parent = None if settings.init_from is None else parent_data(RunFolder(settings.init_from))
    if not refit:
        return prepare(settings.data, parent)
    cause = "has changed since"
    try:
        dataset = prepare(settings.data, parent, all_rows=True)
        if dataset.fingerprint == refit["fingerprints"]["data"]:
            return dataset
    except UserError as error:
        cause = f"cannot be read as it was ({error})"
    raise UserError(f"cannot refit {refit['run']}: its data {cause}; restore its files")


def _check_same_data(team: Ranks, dataset: Dataset) -> None:
    if len(set(team.gathered(dataset.fingerprint))) > 1:
        raise UserError("the processes of this run read different data; give each the same files")


@contextmanager
def _trainer(
    settings: ResolvedSettings, dataset: Dataset, team: Ranks, refit: Recipe | None = None
) -> Iterator[Trainer]:
    """A trainer whose seeds and threads do not outlast the block."""
    device = choose_device(settings.device)
    with torch_state.borrowed(device), torch.enable_grad(), tuned(settings.trainer.threads):
        try:
            yield setup.new_trainer(settings, dataset, team, refit)
        except IdOutOfRange as error:
            raise RunError(
                f"the cached data is damaged ({error}); run `ctrbench cache clear`, then try again"
            ) from error


def _lead(settings: ResolvedSettings, dataset: Dataset, team: Ranks, folder: RunFolder) -> None:
    if not folder.has_encoder:
        dataset.encoder.save(folder.path)
        folder.seal_encoder()
    with _trainer(settings, dataset, team, folder.result.get("refit")) as trainer:
        if settings.init_from is not None:
            folder.update(parent_metrics=_held_out_metrics(trainer, dataset))
        if folder.checkpoint.exists():
            try:
                trainer.restore(folder.checkpoint)
            except checkpoint.Damaged as error:
                raise UserError(f"{error}; delete it to resume from the start") from error
            folder.update(resumed_from_step=trainer.progress.step)
            log.info("Resuming after step %d.", trainer.progress.step)
        _describe(trainer, dataset, folder)

        def record_evaluation() -> None:
            trainer.save(folder.checkpoint)
            folder.write_history(trainer.progress.history)
            if settings.trainer.tensorboard:
                tensorboard.write_evaluation(
                    folder.path / "tensorboard", trainer.progress.history[-1]
                )

        trainer.fit(record_evaluation)
        _conclude(trainer, dataset, folder)


def _follow(
    settings: ResolvedSettings,
    dataset: Dataset,
    team: Ranks,
    refit: Recipe | None,
    saved: Path | None = None,
) -> None:
    """The other processes take the same steps, and record nothing."""
    with _trainer(settings, dataset, team, refit) as trainer:
        if settings.init_from is not None:
            _held_out_metrics(trainer, dataset)
        if saved is not None and saved.exists():
            trainer.restore(saved)
        trainer.fit()
        for split in dataset.held_out.values():
            trainer.logits(split)


def _held_out_metrics(trainer: Trainer, dataset: Dataset) -> dict[str, dict[str, Any]]:
    return {
        name: metrics(rows.labels, trainer.logits(rows), rows.weights, rows.groups)
        for name, rows in dataset.held_out.items()
    }


def _describe(trainer: Trainer, dataset: Dataset, folder: RunFolder) -> None:
    fields, loader = dataset.encoder.feature_dict, trainer.loader
    facts = {
        "parameters": sum(weight.numel() for weight in trainer.model.parameters()),
        "features": sum(feature["vocab_size"] for feature in fields.values()),
        "fields": len(fields),
        "train_rows": len(dataset.train),
        "device": torch.cuda.get_device_name(loader.device)
        if loader.device.index is not None
        else "cpu",
        "processes": loader.ranks.size,
    }
    folder.update(**facts)
    line = "Training on {train_rows:,} rows, {fields} fields, {features:,} features: "
    log.info((line + "{parameters:,} parameters on {device}.").format_map(facts))


def _conclude(trainer: Trainer, dataset: Dataset, folder: RunFolder) -> None:
    """Keep the best weights, and test them once."""
    progress, found, constant = trainer.progress, {}, {}
    checkpoint.save(folder.weights, trainer.model.state_dict())
    score_check.save(folder.score_check, trainer.model, dataset.encoder.feature_dict, dataset.train)
    with atomic(record := folder.path / trained_rows.FILE) as draft:
        draft.write_bytes(dataset.trained_rows or b"")
    for name, split in dataset.held_out.items():
        scored = split.labels, trainer.logits(split), split.weights, split.groups
        found[name] = metrics(*scored)
        constant[name] = _constant_logloss(dataset, split)
        folder.write_predictions(name, *scored, split.events)
    folder.seal(folder.weights, folder.score_check, record)
    rate = trainer.loader.rows_in(progress.step) / progress.seconds if progress.step else None
    folder.write_history(progress.history)
    folder.update(
        metrics=found,
        constant_logloss=constant,
        best_epoch=progress.best_epoch if found else None,
        last_gain=last_gain(progress.history, trainer.settings.monitor) if found else None,
        timing={"train_s": progress.seconds, "train_rows_per_s": rate},
    )


def _constant_logloss(dataset: Dataset, split: Rows) -> float:
    """Of giving every row the training rows' click rate, as it was before any were left out."""
    trained, seen = (np.average(r.labels, weights=r.weights) for r in (dataset.train, split))
    logit = math.log(trained / (1 - trained)) + dataset.logit_offset
    return float(np.logaddexp(0, logit) - seen * logit)
