"""Which models `auto` trains, and in what order. docs/auto.md gives the reasons."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ctrbench.config.allowed_models import model_configs
from ctrbench.config.model import model_settings
from ctrbench.config.schema import SECTIONS, OptimizerSettings, Settings
from ctrbench.ensemble.blend import blend_weights
from ctrbench.errors import UserError
from ctrbench.metrics import metrics

Candidate = dict[str, Any]  # settings by dotted key

_SHARED = {"trainer.patience": 2}
_NETWORK = {
    "model.hidden_dim_list": [128, 64]
}  # half the time of the default, and as good in a blend
# Beside its click rate, a rare id's own vector would only recall the training labels.
_COUNTED = {"data.statistics": "pairs", "data.min_count": 50}
_ORDERED = _COUNTED | {
    "data.min_count": 10,
    "data.ordered_statistics": True,
    "optimizer.table_lr": 0.04,
}
_MOST_FIELDS_TO_PAIR = 64  # FFM's and the CIN's time grows with their square
_WEAK = 1.01  # times the better scout's logloss

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    """On the validation rows."""

    labels: np.ndarray
    logits: np.ndarray
    weights: np.ndarray | None


def search(fields: int, given: Settings, train: Callable[[Candidate], Scores | None]) -> None:
    """`train` gives None for a candidate that fails or has no time. What the user set stands."""
    can_pair = 2 <= fields <= _MOST_FIELDS_TO_PAIR
    quick, deep = ("ffm", "xdeepfm") if can_pair else ("lr", "dnn")
    # A quick model scouts each kind of input, and slower ones follow unless it did badly.
    families: dict[str, list[Candidate]] = {
        "the plain fields": [{"model": quick}, {"model": deep} | _NETWORK],
        "counts and click rates": [
            {"model": quick} | _COUNTED,
            {"model": "dnn"} | _NETWORK | _COUNTED,
            {"model": "dnn"} | _NETWORK | _ORDERED,
        ],
    }
    tried: list[Candidate] = []

    def attempt(candidate: Candidate) -> Scores | None:
        own = {key: value for key, value in (candidate | _SHARED).items() if _is_open(given, key)}
        if given.data.statistics == "none":
            own = {key: value for key, value in own.items() if not key.startswith("data.")}
        if own in tried:
            return None
        tried.append(own)
        return train(own)

    scouts = {name: attempt(first) for name, (first, *_) in families.items()}
    for name in _weak({name: scores for name, scores in scouts.items() if scores}):
        log.info("Dropping %s, which did clearly worse and added nothing to a blend.", name)
        del families[name]
    for _, *others in reversed(families.values()):
        for candidate in others:
            attempt(candidate)


def applied(settings: Settings, candidate: Candidate) -> Settings:
    def own(section: str) -> dict[str, Any]:
        keys = (key for key in candidate if key.startswith(f"{section}."))
        return {key.partition(".")[2]: candidate[key] for key in keys}

    model = next(config for config in model_configs([]) if config["name"] == candidate["model"])
    sections = {name: getattr(settings, name).replace(**own(name)) for name in SECTIONS}
    return settings.replace(model=model_settings(model | own("model")), **sections)


def refuse_model_settings(settings: Settings, typed: Iterable[str]) -> None:
    for key in [*typed, *(["init_from"] if settings.init_from else [])]:
        if key.partition(".")[0] in ("model", "init_from"):
            raise UserError(f"auto chooses the models and trains them from scratch; drop {key}")


def _is_open(given: Settings, key: str) -> bool:
    section, _, name = key.partition(".")
    if key == "optimizer.table_lr" and given.optimizer != OptimizerSettings():
        return False  # the rate is for the default rule
    return section == "model" or getattr(getattr(given, section), name) is None


def _weak(scouts: dict[str, Scores]) -> list[str]:
    if len(scouts) < 2:
        return []
    labels, _, weights = next(iter(scouts.values()))
    shares = blend_weights(labels, [scores.logits for scores in scouts.values()], weights)
    losses = [metrics(*scores)["logloss"] for scores in scouts.values()]
    return [
        name
        for name, share, loss in zip(scouts, shares, losses, strict=True)
        if not share and loss > _WEAK * min(losses)
    ]
