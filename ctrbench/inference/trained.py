"""A trained model with its encoder: all that scoring raw rows needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from ctrbench.arrays import probabilities
from ctrbench.config import OWN
from ctrbench.config.allowed_models import known_model, model_of_classes
from ctrbench.data.chunks import Chunk, frame_chunks
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.rows import Rows
from ctrbench.data.threads import prefetched
from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.inference.stream import encoded_chunks
from ctrbench.kernels import torch_state
from ctrbench.kernels.runtime import tuned
from ctrbench.models.build import build_model, parameter_shapes
from ctrbench.runs.folder import RunFolder
from ctrbench.training import checkpoint, scoring
from ctrbench.training.devices import choose_device
from ctrbench.training.restore import changed_code_named, check_scores

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class TrainedModel:
    encoder: Encoder
    module: nn.Module  # takes what `encoder.transform` gives, and returns logits
    settings: Mapping[str, Any]  # that build the module
    folder: RunFolder | None = None
    _widened: tuple[FeatureDict, nn.Module] | None = None

    def __repr__(self) -> str:
        return f"<{type(self.module).__name__} on {len(self.encoder.fields)} fields>"

    def predict(self, frame: "pd.DataFrame") -> np.ndarray:
        """The probability of a click for each raw row. Columns are found by name."""
        return probabilities(self.logits(frame))

    def logits(self, frame: "pd.DataFrame") -> np.ndarray:
        if not hasattr(frame, "iloc") or frame.ndim != 2:
            raise UserError(f"rows are given as a pandas DataFrame, not {type(frame).__name__}")
        chunks = list(frame_chunks(frame))
        encoder = self.encoder.with_room(chunks)
        return self.score(encoder.encode_all(chunks), encoder.feature_dict)

    def score(self, rows: Rows, features: FeatureDict | None = None) -> np.ndarray:
        """The logits of encoded rows. `features` may have more id columns than training had."""
        logits = scoring.logits(self._module_for(features), rows)
        if not np.isfinite(logits).all():
            raise UserError(
                "a row's score is not a finite number; look for a value far beyond those in the "
                "training rows, or copy the run's weights again"
            )
        return logits

    def scored_chunks(self, path: Path, labelled: bool) -> Iterator[tuple[Chunk, Rows, np.ndarray]]:
        """A raw file's rows with their logits. The next are read while these are scored."""
        with tuned(torch.get_num_threads()):
            chunks = encoded_chunks(self.encoder, path, labelled, widen=True)
            for chunk, rows, features in prefetched(chunks, ahead=2):
                yield chunk, rows, self.score(rows, features)

    def _module_for(self, features: FeatureDict | None) -> nn.Module:
        if features is None or features == self.encoder.feature_dict:
            return self.module
        widened = self._widened
        if widened is None or widened[0] != features:
            module = _built(self.settings, features)
            module.load_state_dict(self.module.state_dict(), assign=True)
            self._widened = widened = features, module.to(next(self.module.parameters()).device)
        return widened[1]


def load(
    run: Path | str,
    model_class: type[nn.Module] | Sequence[type[nn.Module]] | None = None,
    device: str = "cpu",
    config_dir: Path | str | None = None,
) -> TrainedModel:
    """Open a finished run. No code in the folder, or named by it, is run.

    The model's class is `model_class`, or one that a config names: a packaged one, or one in
    ./conf or `config_dir`. It must still give the scores that the run recorded. For an ensemble,
    `model_class` may list several classes, and each member takes the one with its class's name.
    """
    folder, where = RunFolder(Path(run).expanduser()), choose_device(device)
    if (status := folder.result["status"]) != "done":
        fix = "resume it first" if status == "interrupted" else "name one that is done"
        raise UserError(f"the run {folder.path} has the status {status!r}; {fix}")
    configs = [OWN, Path(config_dir or OWN)]
    if model_class:
        classes = model_class if isinstance(model_class, Sequence) else [model_class]
        settings = model_of_classes(folder.config, folder.path, configs, classes)
    else:
        settings = known_model(folder.config, folder.path, configs)
    folder.verify()
    encoder = Encoder.load(folder.path)
    with changed_code_named(folder, settings):
        # First without memory, so that a damaged config cannot ask for more than the weights hold.
        size = sum(p.nbytes for p in parameter_shapes(settings, encoder.feature_dict).values())
        if folder.weights.is_file() and folder.weights.stat().st_size < size:
            raise UserError(f"{folder.weights} is cut short, or is not of the model in config.yaml")
        module = _built(settings, encoder.feature_dict).eval()
        checkpoint.load_into(module.state_dict(), folder.weights)
    check_scores(folder, settings, module)
    return TrainedModel(encoder, module.to(where), settings, folder)


def _built(settings: Mapping[str, Any], features: FeatureDict) -> nn.Module:
    with torch_state.borrowed():
        return build_model(settings, features).eval()
