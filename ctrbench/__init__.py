"""A fast experiment runner for click-through-rate models."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` and `compare` do not wait for torch.
_HOMES = {
    "CTRClassifier": "estimator",
    "CompressedInteractionNet": "layers.cin",
    "DNNLayer": "layers.mlp",
    "EmbeddingDict": "layers.embedding",
    "Encoder": "data.encode.encoder",
    "FFM": "models.ffm",
    "LR": "models.lr",
    "UserError": "errors",
    "compare": "report.comparison",
    "load": "inference.trained",
    "xDeepFM": "models.xdeepfm",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("ctrbench")
    if name not in _HOMES:
        raise AttributeError(f"module 'ctrbench' has no attribute {name!r}")
    return getattr(import_module(f"ctrbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
