"""Checks that a model rebuilt from a run's weights is still the one that the run trained."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import nn

from ctrbench.config.model import is_ensemble
from ctrbench.config.model import model_class as class_of
from ctrbench.errors import UserError
from ctrbench.runs import code
from ctrbench.runs.folder import RunFolder
from ctrbench.training import score_check
from ctrbench.training.probe import user_code


def check_scores(folder: RunFolder, settings: Mapping[str, Any], module: nn.Module) -> None:
    """Refuse a model, still on the CPU, that does not give the scores that its run recorded."""
    if folder.score_check.name not in folder.result.get("checksums", {}):
        return
    with changed_code_named(folder, settings), user_code(settings["name"]):
        deviation = score_check.deviation(folder.score_check, module)
    if deviation is not None:
        cause = _code_change(folder, settings) or (
            "its source is unchanged, so look for a tensor that its state_dict leaves out, or "
            "install the libraries that result.json lists under `versions`"
        )
        raise UserError(
            f"{folder.path} no longer gives its recorded scores (a logit is off by "
            f"{deviation:.2g}): {cause}, or train it again"
        )


@contextmanager
def changed_code_named(folder: RunFolder, settings: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if folder.result["format"] > 1 and (change := _code_change(folder, settings)):
            raise UserError(f"{error}: {change}, or train it again") from error
        raise


def _code_change(folder: RunFolder, settings: Mapping[str, Any]) -> str | None:
    records, models = [folder.result], [settings]
    if is_ensemble(settings):
        records = [*folder.result.get("members", ()), *records]
        models = [*(member["model"] for member in settings["members"]), *models]
    changes = (
        code.change(record.get("code") or {}, class_of(model))
        for record, model in zip(records, models, strict=False)
    )
    return next(filter(None, changes), None)
