"""`ctrbench inspect`: the data's own report, with what each model would need to train on it."""

from contextlib import suppress

from ctrbench.config.compose import Configs
from ctrbench.config.words import parse, refuse_sweep
from ctrbench.data import inspection
from ctrbench.data.dataset import prepare
from ctrbench.errors import UserError
from ctrbench.training.memory import training_bytes


def report(words: list[str]) -> str:
    """Settings of `model` count for the chosen model; the others are sized at their defaults."""
    for word in words:
        refuse_sweep(word, can_sweep=False)
        key = parse(word).key_or_group
        if key.partition(".")[0] not in ("data", "model", "optimizer", "experiment"):
            raise UserError(f"{key} has no effect on inspect; drop it")
    configs = Configs()
    chosen = configs.job(words).settings
    chosen.optimizer.check()
    dataset = prepare(chosen.data)
    sizes = {}
    for name in configs.options("model"):
        with suppress(UserError):  # such as FFM on a single field
            is_chosen = name == chosen.model["name"]
            model = chosen.model if is_chosen else configs.job([f"model={name}"]).settings.model
            sizes[name] = training_bytes(model, dataset.encoder.feature_dict, chosen.optimizer)
    return inspection.report(dataset, sizes)
