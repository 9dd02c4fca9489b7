"""Settings that a user typed, and that have no effect beside the job's other settings."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ctrbench.config.compose import Job
from ctrbench.config.model import model_class
from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.training import memory
from ctrbench.training.devices import choose_device
from ctrbench.training.probe import Behaviour, has_matrix_products, probe

# Settings are checked before any data is read, so the model is tried on these.
_FIELDS: FeatureDict = {
    kind: {"kind": kind, "vocab_size": 4, "tokens": 1}
    for kind in ("categorical", "numeric", "integer", "multi", "time")
}
_LINEAR = {"optimizer.linear_lr", "optimizer.linear_decay"}
_TABLES = {
    f"optimizer.table_{name}" for name in ("rule", "lr", "lr_growth", "decay", "prior", "updates")
}
# A run can always do without a thing, so these ask for nothing.
_OFF = {"trainer.precision": "float32", "trainer.lr_decay": 1}


def refuse_unused(jobs: Sequence[Job]) -> None:
    """Refuse a typed setting that has an effect on none of the jobs."""
    found = list(map(unused, jobs))
    for key, reason in found[0].items():
        is_asked_for = any(job.overrides.get(key) != _OFF.get(key, 0) for job in jobs)
        if is_asked_for and all(key in each for each in found):
            raise UserError(f"{key} has no effect {reason}; drop it")


def unused(job: Job) -> dict[str, str]:
    """The typed keys that have no effect, each with the reason. A config's values are let be."""
    settings, typed = job.settings, job.overrides
    reasons = _declared(settings.model)
    if settings.trainer.patience == 1:
        reasons["trainer.lr_decay"] = "with trainer.patience=1, which stops at the first miss"
    name, model = settings.model["name"], json.dumps(settings.model)
    if typed.keys() & (_LINEAR | _TABLES) and (behaviour := _behaviour(model)):
        if not behaviour.linear_tables:
            reasons |= dict.fromkeys(_LINEAR, f"on {name} without a linear term")
        if behaviour.tables == behaviour.linear_tables:
            reasons["optimizer.table_lr_growth"] = f"on {name}, which has no vectors"
        if not behaviour.tables:
            reasons |= dict.fromkeys(_TABLES, f"on {name}, which has no table")
        elif behaviour.tables == behaviour.linear_tables:
            for what in ("lr", "decay"):
                if getattr(settings.optimizer, f"linear_{what}") is not None:
                    reason = f"beside optimizer.linear_{what}, as {name} has only a linear term"
                    reasons[f"optimizer.table_{what}"] = reason
    if "trainer.precision" in typed:
        if not _has_matrix_products(model):
            reasons["trainer.precision"] = f"on {name}, which has no matrix product"
        elif _is_fused(model) and choose_device(settings.device).type == "cpu":
            reasons["trainer.precision"] = f"on {name}, whose `backpropagate` trains it on a CPU"
    return {key: reasons[key] for key in typed if key in reasons}


def _declared(model: Mapping[str, Any]) -> dict[str, str]:
    """What the class says in `unused`. A subclass's own constructor may use those settings."""
    owner = next(c for c in model_class(model).__mro__ if vars(c).keys() & {"unused", "__init__"})
    found = owner.unused(model) if "unused" in vars(owner) else {}
    return {f"model.{key}": reason for key, reason in found.items()}


def _is_fused(model: str) -> bool:
    behaviour = _behaviour(model)
    return behaviour is not None and behaviour.is_fused


@cache
def _behaviour(model: str) -> Behaviour | None:
    with suppress(Exception):  # it wants the real fields, or has a fault that its run will name
        memory.check_can_be_built(json.loads(model), _FIELDS)
        return probe(json.loads(model), _FIELDS, has_values=True)
    return None


@cache
def _has_matrix_products(model: str) -> bool:
    with suppress(Exception):
        memory.check_can_be_built(json.loads(model), _FIELDS)
        return has_matrix_products(json.loads(model), _FIELDS)
    return True
