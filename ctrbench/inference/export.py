"""`ctrbench export`: the model as an ONNX file, with its encoder in a folder beside it."""

import logging
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from ctrbench.arrays import probabilities
from ctrbench.data.rows import Rows
from ctrbench.errors import RunError, UserError
from ctrbench.extras import not_installed
from ctrbench.inference.output import writable
from ctrbench.inference.trained import TrainedModel

TOLERANCE = 1e-5
_RULES = Path(__file__).with_name("encoding.md")


class _Scores(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self.model(ids, values).sigmoid()


def encoder_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.encoder")


def export_onnx(model: TrainedModel, path: Path) -> float:
    """Write the files if onnxruntime agrees with the model, and give their largest difference."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError(not_installed("export", "onnx"))
    path, rows = writable(path, model.folder), _any_rows(model, 257)
    # Weights beyond 2 GB go into a second file that the first names, so drafts keep their names.
    with TemporaryDirectory(dir=path.parent, prefix=".") as drafts:
        draft = Path(drafts, path.name)
        _write(model, rows, draft)
        difference = _largest_difference(model, rows, draft)
        if not difference <= TOLERANCE:
            raise RunError(f"the ONNX scores are off by {difference:.1e}, so nothing was written")
        model.encoder.save(encoder_folder(path))
        shutil.copyfile(_RULES, encoder_folder(path) / "README.md")
        for file in sorted(Path(drafts).iterdir(), key=lambda file: file == draft):
            file.replace(path.with_name(file.name))
    return difference


def _any_rows(model: TrainedModel, count: int) -> dict[str, np.ndarray]:
    """Random inputs, the first row with every value unknown."""
    fields, random = model.encoder.fields, np.random.default_rng(0)
    widths = [field.width for field in fields]
    sizes = np.repeat([field.vocab_size for field in fields], widths)
    rows = {"ids": random.integers(sizes, size=(count, len(sizes)), dtype=np.int32)}
    rows["ids"][0] = 0
    if any(field.has_values for field in fields):
        shares = random.random(rows["ids"].shape) / np.repeat(widths, widths)
        rows["values"] = shares.astype(np.float32)
    return rows


def _write(model: TrainedModel, rows: dict[str, np.ndarray], path: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with _quiet("torch.onnx", "onnxscript", "onnx_ir"):
            program = torch.onnx.export(
                _Scores(model.module).eval(),
                tuple(map(torch.from_numpy, rows.values())),
                input_names=list(rows),
                output_names=["probability"],
                dynamic_shapes=[{0: "rows"}] * len(rows),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RunError(f"torch cannot export this model: {cause}") from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.save(path)


def _largest_difference(model: TrainedModel, rows: dict[str, np.ndarray], path: Path) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = probabilities(model.score(Rows(**rows)))
    differences = [
        session.run(None, {name: rows[name][:count] for name in rows})[0] - expected[:count]
        for count in (1, len(expected))
    ]
    return float(np.abs(np.concatenate(differences)).max())


@contextmanager
def _quiet(*libraries: str) -> Iterator[None]:
    """The exporter talks at length about its own workings. The check afterwards is what counts."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
