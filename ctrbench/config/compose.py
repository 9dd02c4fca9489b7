"""The settings of one job: Hydra composes the groups, and the command line's values go on top."""

import copy
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from ctrbench.config import GROUPS, OWN
from ctrbench.config.model import model_settings
from ctrbench.config.overrides import parse, quote
from ctrbench.config.schema import Settings
from ctrbench.config.source import HYDRA_KEYS, LITERAL, config_loader, escaped, no_effect
from ctrbench.config.validation import UnknownSetting, arguments, parameters, suggestion, typed
from ctrbench.errors import UserError
from ctrbench.extras import not_installed

_EXTRAS = {"joblib": "joblib", "submitit": "slurm"}


@dataclass
class Job:
    settings: Settings
    overrides: dict[str, Any]  # the keys that the user set, with their values


class Configs:
    """The packaged configs, under those in `own`."""

    def __init__(self, own: Path | None = OWN) -> None:
        self.loader = config_loader(own and own.resolve())
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def options(self, group: str) -> list[str]:
        return self.loader.get_group_options(group)

    def compose(self, words: Sequence[str]) -> DictConfig:
        """Hydra's config for the words that choose groups or set up Hydra itself.

        It costs a tenth of a second, so the jobs of a sweep that differ only in values share one.
        """
        chosen = tuple(filter(None, map(self._for_hydra, words)))
        if chosen not in self._composed:
            try:
                config = self.loader.load_configuration("config", list(chosen), RunMode.RUN)
            except HydraException as error:
                raise UserError(self._explain(error)) from error
            self._composed[chosen] = config
        return self._composed[chosen]

    def tree(self, words: Sequence[str], values: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Every setting as a plain value, not yet checked. `values`, by dotted key, go on top."""
        config = self.compose(words)
        tree: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        )
        for key, value in (
            _values(w for w in words if not self._for_hydra(w)) | {**values}
        ).items():
            _assign(tree, key, copy.deepcopy(value))
        try:
            tree = OmegaConf.to_container(
                OmegaConf.create(tree), resolve=True, throw_on_missing=True
            )
        except MissingMandatoryValue as error:
            raise UserError(f"{error.full_key} is not set; add {error.full_key}=...") from error
        except OmegaConfBaseException as error:
            raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
        known = [*parameters(Settings), "outputs", "experiment"]
        for key in tree:
            if key not in known:
                raise UnknownSetting(key, f"{key} is not a setting; {_where(key, known, tree)}")
        return tree

    def outputs(self, words: Sequence[str]) -> Path:
        return Path(typed(self.tree(words).get("outputs", "outputs"), str, "outputs")).expanduser()

    def job(self, words: Sequence[str], values: Mapping[str, Any] = {}) -> Job:
        tree = self.tree(words, values)
        tree.pop("outputs", None)
        overrides = _values(word for word in words if not parse(word).is_hydra_override())
        overrides |= values
        overrides.pop("outputs", None)
        settings = Settings(**arguments(tree, parameters(Settings), ""))
        settings.model = model_settings(settings.model, set(overrides))
        checked = asdict(settings)
        for key in overrides.keys() - GROUPS:  # as their types read them, not as they were spelt
            with suppress(KeyError):  # a shorthand, which the settings no longer have
                overrides[key] = reduce(getitem, key.split("."), checked)
        return Job(settings, overrides)

    def _for_hydra(self, word: str) -> str | None:
        """The word as Hydra takes it, or None for a plain value."""
        override = parse(word)
        key = override.key_or_group
        if override.is_hydra_override():
            if re.sub(r"hydra[./](\w*).*", r"\1", key) not in HYDRA_KEYS:
                raise no_effect(key)
            return override.input_line
        if key in GROUPS:
            if override.value() is None and key != "experiment":
                raise UserError(f"{key} is null; use one of {', '.join(self.options(key))}")
            return f"{key}={quote(str(override.value()))}" if override.value() is not None else None
        is_own_group = "." not in key and key not in LITERAL and self.options(key)
        return word if is_own_group else None

    def _explain(self, error: HydraException) -> str:
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            if error.missing_cfg_file.startswith("data/"):  # whose name may be a path
                group, _, name = error.missing_cfg_file.partition("/")
            for plugin, extra in _EXTRAS.items():
                if group.startswith("hydra/") and name.startswith(plugin):
                    return not_installed(f"this {group.removeprefix('hydra/')}", extra)
            if group == "data" and Path(name).suffix and Path(name).suffix != ".yaml":
                words = shlex.join(["data=table", f"data.path={name}"])
                return f"data= takes a config's name; for a file, write {words} data.label=COLUMN"
            if options := self.options(group):
                hint = suggestion(name, options)
                return f"{group}={name} is not a config, here or in ./conf/{group}; {hint}"
        causes = (str(cause) for cause in (error, error.__cause__) if cause and str(cause))
        return ": ".join(cause.strip().splitlines()[0] for cause in causes)


def _values(words: Iterable[str]) -> dict[str, Any]:
    return {override.key_or_group: override.value() for override in map(parse, words)}


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    if key.split(".")[0] in LITERAL:
        value = escaped(value)
    for section in sections:
        if tree.get(section) is None:
            tree[section] = {}
        tree = tree[section]
        if not isinstance(tree, dict):
            raise UnknownSetting(key, f"{key} is not a setting; {section} has no parts")
    if key != "experiment":  # experiment=null chooses none
        tree[name] = value


def section_keys(tree: dict[str, Any]) -> dict[str, list[str]]:
    """The keys of each section. The model's are those in its YAML, which needs no torch."""
    return {"model": [key for key in tree.get("model", {}) if key != "_target_"]} | {
        section: list(parameters(parameter.annotation))
        for section, parameter in parameters(Settings).items()
        if section in GROUPS and section != "model"
    }


def _where(key: str, known: list[str], tree: dict[str, Any]) -> str:
    """Users often leave out the section: `lr` for `optimizer.lr`."""
    homes = [f"{section}.{key}" for section, names in section_keys(tree).items() if key in names]
    return f"did you mean {' or '.join(homes)}?" if homes else suggestion(key, known)
