"""ctrbench's models as a scikit-learn classifier."""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d
from torch import nn

from ctrbench import experiment
from ctrbench.arrays import probabilities
from ctrbench.auto.in_memory import fit_auto
from ctrbench.auto.search import refuse_model_settings
from ctrbench.config import GROUPS
from ctrbench.config.allowed_models import model_configs
from ctrbench.config.compose import Configs
from ctrbench.config.model import model_class, parameters, target_of
from ctrbench.config.schema import PATHS, Settings
from ctrbench.data.dataset import from_frame
from ctrbench.errors import UserError
from ctrbench.inference.trained import TrainedModel
from ctrbench.kernels import torch_state
from ctrbench.training.unused import refuse_unused

_SECTIONS = {
    "model": ("embed_dim", "hidden_dim_list", "H_size_list", "cin_depth", "cin_width", "dropout"),
    "optimizer": ("lr",),
    "trainer": ("epochs", "batch_size", "patience"),
    "data": ("categorical", "numeric", "ignore", "min_count"),
}
_FOR_FILES = (*PATHS, "trainer.tensorboard", "data.label")


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """Trains on a DataFrame of raw columns, holding out some rows to stop early. Writes no files.

    `model` is the name of a config, "auto", or a module class.
    The other arguments are the command's
    settings of the same name, where None keeps the default. `settings` takes any others by their
    dotted key, such as `{"model.use_dnn": False, "data.time": "day"}`.

    After `fit`, `model_` has the encoder and the torch module.
    """

    def __init__(
        self,
        model: str | type[nn.Module] = "xdeepfm",
        *,
        embed_dim: int | None = None,
        hidden_dim_list: Sequence[int] | None = None,
        H_size_list: Sequence[int] | None = None,
        cin_depth: int | None = None,
        cin_width: int | None = None,
        dropout: float | None = None,
        optimizer: str | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        patience: int | None = None,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        min_count: int | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        random_state: int | None = 1,
    ) -> None:
        self.model = model
        self.embed_dim = embed_dim
        self.hidden_dim_list = hidden_dim_list
        self.H_size_list = H_size_list
        self.cin_depth = cin_depth
        self.cin_width = cin_width
        self.dropout = dropout
        self.optimizer = optimizer
        self.lr = lr
        self.epochs = epochs
        self.batch_size = batch_size
        self.patience = patience
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.min_count = min_count
        self.settings = settings
        self.device = device
        self.random_state = random_state

    # Fits in several threads take turns from the start, where they read torch's thread count.
    @torch_state.borrowed()
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        settings, frame, targets = self._settings(), _as_frame(X), column_or_1d(y)
        check_consistent_length(frame, targets, sample_weight)
        if pd.isna(targets).any():
            raise UserError("y has missing labels; fill them in or drop those rows")
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) != 2:
            raise UserError(f"y needs exactly two classes, and has {len(classes):,}")
        prepare = partial(from_frame, frame=frame, labels=labels, weights=sample_weight)
        if self.model == "auto":
            self.model_ = fit_auto(settings, prepare)
        else:
            data = prepare(settings.data)
            module = experiment.train(settings, data).eval()
            self.model_ = TrainedModel(data.encoder, module, settings.model)
        self.classes_, self.n_features_in_ = classes, frame.shape[1]
        self.feature_names_in_ = np.array(list(map(str, frame.columns)), object)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The logit of `classes_[1]`."""
        check_is_fitted(self)
        return self.model_.logits(_as_frame(X, self.feature_names_in_))

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self.decision_function(X)
        return probabilities(np.column_stack([-logits, logits]))

    def predict(self, X: Any) -> np.ndarray:
        is_click = self.decision_function(X) > 0
        return self.classes_[is_click.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _settings(self) -> Settings:
        given = {"optimizer": self.optimizer, "device": self.device} | {
            f"{section}.{name}": getattr(self, name)
            for section, names in _SECTIONS.items()
            for name in names
        }
        given = {key: value for key, value in given.items() if value is not None}
        for key in self.settings or {}:
            if key in (*given, "model", "seed"):
                raise UserError(f"{key} is set by an argument, so take it out of `settings`")
            if key in _FOR_FILES:
                raise UserError(f"{key} has no effect on rows in memory; take it out of `settings`")
        seed = secrets.randbits(32) if self.random_state is None else self.random_state
        values = {
            "data": "table",
            "model": self.model,
            "seed": seed,
            **given,
            **(self.settings or {}),
        }
        if isinstance(self.model, nn.Module):
            raise UserError(f"model is an instance; pass its class, {type(self.model).__name__}")
        if self.model == "auto":
            del values["model"]
        if isinstance(self.model, type):
            values["model"] = _config_of(self.model)
        words = [f"{key}={values.pop(key)}" for key in GROUPS if isinstance(values.get(key), str)]
        # ./conf may be another project's, so it only supplies names that the package lacks.
        job = Configs(own_wins=False).job(words, {k: _plain(value) for k, value in values.items()})
        if self.model == "auto":
            refuse_model_settings(job.settings, job.overrides)
        refuse_unused([job])
        return job.settings


def _config_of(cls: type) -> dict[str, Any]:
    """The class with the values of its packaged config, or of its nearest base class's."""
    configs = {model_class(config): config for config in model_configs([])}
    base = next((configs[each] for each in cls.__mro__ if each in configs), {})
    # A subclass with a constructor of its own keeps the defaults that it gives there.
    is_own = all(cls.__init__ is not each.__init__ for each in configs)  # type: ignore[misc]
    values = {
        key: base[key]
        for key, parameter in parameters(cls).items()
        if key in base and (not is_own or parameter.default in (parameter.empty, ...))
    }
    return values | {"name": cls.__name__, "_target_": target_of(cls)}


def _plain(value: Any) -> Any:
    """Grids hold NumPy's numbers and tuples, where settings hold Python's numbers and lists."""
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _as_frame(rows: Any, names: np.ndarray | None = None) -> pd.DataFrame:
    """An array, such as a Pipeline passes on, has its columns by position."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "to_pandas"):
        return rows.to_pandas()
    if hasattr(rows, "toarray") or np.ndim(rows) != 2:
        raise UserError("X is not a table; pass a DataFrame of raw columns, not one-hot encoded")
    frame = pd.DataFrame(rows).infer_objects()
    if names is None:
        return frame.add_prefix("x")
    if len(names) != frame.shape[1]:
        raise UserError(f"X has {frame.shape[1]} columns, and had {len(names)} in fit")
    return frame.set_axis(names, axis=1)
