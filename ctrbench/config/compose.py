"""The settings of one job: Hydra composes the groups, and the command line's values go on top."""

import copy
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from ctrbench.config import GROUPS, OWN, PACKAGED
from ctrbench.config.model import model_settings
from ctrbench.config.overrides import parse, quote
from ctrbench.config.parent import with_parents_data
from ctrbench.config.schema import SECTIONS, Settings
from ctrbench.config.source import HYDRA_KEYS, config_loader, no_effect
from ctrbench.config.text import TEXT_SETTINGS, escaped
from ctrbench.config.validation import suggestion, typed
from ctrbench.errors import UnknownSetting, UserError
from ctrbench.extras import not_installed

_EXTRAS = {"joblib": "joblib", "submitit": "slurm"}
_ABSENT = object()


@dataclass
class Job:
    settings: Settings
    overrides: dict[str, Any]  # the keys that the user set, with their values


class Configs:
    """The packaged configs, under those in the user's `own` folder and then in an `added` one.

    `name` is the primary config. Without `own_wins`, `own` only supplies what the package lacks.
    """

    def __init__(
        self,
        own: Path | None = OWN,
        added: Path | None = None,
        name: str = "config",
        own_wins: bool = True,
    ) -> None:
        self.name, self.own = name.removesuffix(".yaml"), [f for f in (added, own) if f]
        ours = [PACKAGED]
        self.loader = config_loader(self.own + ours) if own_wins else config_loader(ours, self.own)
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        primary = [file for f in self.own if (file := f / f"{self.name}.yaml").exists()]
        if own_wins and primary[:1] == [OWN / "config.yaml"]:
            _require_our_groups(primary[0])

    def options(self, group: str) -> list[str]:
        return self.loader.get_group_options(group)

    def compose(self, words: Sequence[str]) -> DictConfig:
        """Hydra's config for the words that choose groups or set up Hydra itself.

        It costs a tenth of a second, so the jobs of a sweep that differ only in values share one.
        """
        chosen = tuple(filter(None, map(self._for_hydra, words)))
        if chosen not in self._composed:
            self._composed[chosen] = self._load(list(chosen))
        return self._composed[chosen]

    def tree(self, words: Sequence[str], values: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Every setting as a plain value, not yet checked. `values`, by dotted key, go on top."""
        config = self.compose(words)
        tree: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        )
        defaults = Settings().plain() | {"outputs": Settings().outputs}
        for override in map(parse, words):
            key = override.key_or_group
            if override.is_delete() and key not in GROUPS and not override.is_hydra_override():
                _delete(tree, key, defaults)
            elif key not in GROUPS and not self._for_hydra(str(override.input_line)):
                _assign(tree, key, override.value())
        for key, value in values.items():
            _assign(tree, key, value)
        for key in tree.keys() - defaults.keys():
            raise UnknownSetting(key, _where(key, [*defaults, "experiment"], tree))
        for key, default in defaults.items():  # so that an interpolation can name any setting
            given = tree.setdefault(key, default)
            if isinstance(default, dict) and isinstance(given, dict):
                tree[key] = default | given
        return _interpolated(tree)

    def outputs(self, words: Sequence[str]) -> Path:
        return Path(typed(self.tree(words)["outputs"], str, "outputs")).expanduser()

    def job(self, words: Sequence[str], values: Mapping[str, Any] = {}) -> Job:
        settings = Settings(**self.tree(words, values))
        if not settings.model:
            raise UserError(
                f"{self.name}.yaml names no model; add model=NAME, or start the file with "
                "`defaults: [config, _self_]`"
            )
        overrides = {
            override.key_or_group: override.value()
            for override in map(parse, words)
            if not override.is_hydra_override()
        } | dict(values)
        overrides.pop("outputs", None)
        settings = settings.replace(model=model_settings(settings.model, overrides))
        if settings.init_from is not None:
            settings = settings.replace(data=with_parents_data(settings, overrides))
        plain = settings.plain()
        for key in overrides.keys() - GROUPS:  # as their types read them, not as they were spelt
            if (value := _look_up(plain, key)) is not _ABSENT:  # else it is a shorthand
                overrides[key] = value
        return Job(settings, overrides)

    def _load(self, words: list[str]) -> DictConfig:
        try:
            return self.loader.load_configuration(self.name, words, RunMode.RUN)
        except HydraException as error:
            # A user's primary config need not list every group, and Hydra then wants a `+`.
            unlisted = re.search(r"To append to your default list use \+(\w+=)", str(error))
            if unlisted:
                return self._load([re.sub(f"^{unlisted[1]}", r"+\g<0>", word) for word in words])
            raise UserError(self._explain(error)) from error

    def _for_hydra(self, word: str) -> str | None:
        """The word as Hydra takes it, or None for a plain value."""
        override = parse(word)
        key = override.key_or_group
        if override.is_hydra_override():
            if re.sub(r"hydra[./](\w*).*", r"\1", key) not in HYDRA_KEYS:
                raise no_effect(key)
            return override.input_line
        if key in GROUPS:
            if override.value() is not None and not override.is_delete():
                return f"{key}={quote(str(override.value()))}"
            if key != "experiment":
                raise UserError(f"{key} is needed; use one of {', '.join(self.options(key))}")
            return f"~{key}" if self.compose([]).hydra.runtime.choices.get(key) else None
        is_own_group = "." not in key and key not in Settings.model_fields and self.options(key)
        return word if is_own_group else None

    def _explain(self, error: HydraException) -> str:
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            if error.missing_cfg_file == self.name:
                return f"there is no {self.name}.yaml in {' or '.join(map(str, self.own))}"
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


def _require_our_groups(file: Path) -> None:
    """Most Hydra projects have a conf/config.yaml, which would take the place of ours."""
    text = file.read_text(encoding="utf-8", errors="replace")
    if lacking := [group for group in GROUPS if not re.search(rf"\b{group}\s*:", text)]:
        raise UserError(
            f"{file} replaces ctrbench's own, but its defaults lack {', '.join(lacking)}; name "
            f"another folder with --config-path, or start from a copy of {PACKAGED / file.name}"
        )


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        if section in Settings.model_fields and section not in GROUPS:
            raise UnknownSetting(key, f"{section} has no parts")
        if not isinstance(tree.get(section), dict):
            tree[section] = {}
        tree = tree[section]
    tree[name] = escaped(value, key) if key in TEXT_SETTINGS else copy.deepcopy(value)


def _delete(tree: dict[str, Any], key: str, defaults: dict[str, Any]) -> None:
    """`~key` takes a value out of the configs, so that its default holds."""
    section, _, name = key.rpartition(".")
    if _look_up(tree, key) is not _ABSENT:
        del (_look_up(tree, section) if section else tree)[name]
    elif _look_up(defaults, key) is _ABSENT:
        raise UserError(f"~{key} removes nothing, as no config sets {key}; check its spelling")


def _look_up(tree: Any, key: str) -> Any:
    for name in key.split("."):
        tree = tree.get(name, _ABSENT) if isinstance(tree, dict) else _ABSENT
    return tree


def _interpolated(tree: dict[str, Any]) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(tree), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is not set; add {error.full_key}=...") from error
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0].rpartition("resolving interpolation: ")[2].strip('"')
        raise UserError(f"{error.full_key}: {cause}") from error


def _where(key: str, known: list[str], tree: dict[str, Any]) -> str:
    """Users often leave out the section: `lr` for `optimizer.lr`."""
    sections = {"model": tree.get("model") or ()} | {n: s.model_fields for n, s in SECTIONS.items()}
    homes = [f"{section}.{key}" for section, names in sections.items() if key in names]
    return f"did you mean {' or '.join(homes)}?" if homes else suggestion(key, known)
