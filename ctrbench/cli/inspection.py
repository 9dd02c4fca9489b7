"""`ctrbench inspect`: the data's own report, with what each model would need to train on it."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from ctrbench.config import Places
from ctrbench.config.compose import Configs
from ctrbench.config.overrides import parse, refuse_sweep
from ctrbench.data.dataset import prepare
from ctrbench.errors import UserError, require
from ctrbench.files import atomic
from ctrbench.report import inspection
from ctrbench.training.setup import memory_needed
from ctrbench.training.unused import refuse_unused

log = logging.getLogger(__name__)


def inspect(words: list[str], save: str | None, places: Places) -> None:
    """Settings of `model` count for the chosen model; the others are sized at their defaults."""
    for word in words:
        refuse_sweep(word, can_sweep=False)
        key = parse(word).key_or_group
        if key.partition(".")[0] not in ("data", "model", "optimizer", "experiment"):
            raise UserError(f"{key} has no effect on inspect; drop it")
    configs = Configs(*places)
    if save is not None:
        require(bool(re.fullmatch(r"\w[\w-]*", save)), "--save", save, "a name such as clicks")
        if save in configs.options("data"):
            raise UserError(f"data={save} already exists; give --save another name")
    refuse_unused([job := configs.job(words)])
    chosen = job.settings
    dataset = prepare(chosen.data)
    sizes = {}
    for name in configs.options("model"):
        with suppress(UserError):  # such as FFM on a single field
            is_chosen = name == chosen.model["name"]
            model = chosen.model if is_chosen else configs.job([f"model={name}"]).settings.model
            sizes[name] = memory_needed(chosen.replace(model=model), dataset)
    print(inspection.report(dataset, sizes))
    if save is not None:
        _save(inspection.schema_yaml(dataset), save, places.added or places.own)


def _save(schema: str, name: str, folder: Path) -> None:
    """A table takes the new name, by which folders and comparisons then call it."""
    lines = [line for line in schema.splitlines() if not line.startswith("#")]
    file = folder / "data" / f"{name}.yaml"
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic(file) as draft:
        text = re.sub(r"^name: table$", f"name: {name}", "\n".join(lines), flags=re.MULTILINE)
        draft.write_text(text + "\n", encoding="utf-8")
    log.info("Wrote %s; train on it with data=%s", file, name)
