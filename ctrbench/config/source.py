"""Where Hydra finds the YAML files, and how they are read."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

# Hydra's public `compose` works through one global instance, which a program around this one may
# be using. Its loader alone is ours to keep, and can read from a source of our own.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.version import Version, getbase, setbase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ctrbench.config.text import TEXT_SETTINGS, escaped
from ctrbench.errors import UserError

HYDRA_KEYS = ("launcher", "sweeper", "mode", "searchpath")  # the rest would be ignored
_TEXT, _NULL, _MAPPING = (f"tag:yaml.org,2002:{name}" for name in ("str", "null", "map"))


def config_loader(folders: Sequence[Path], fallbacks: Sequence[Path] = ()) -> ConfigLoader:
    """Hydra's loader. It looks in `folders` in turn, then in its own, then in `fallbacks`."""
    if not isinstance(getbase(), Version):  # else a Hydra program around this one has chosen
        setbase("1.3")
    setup_globals()
    search_path = create_config_search_path(None)
    Plugins.instance().register(YamlFolder)
    for folder in filter(Path.is_dir, reversed(folders)):
        search_path.prepend("main", f"{YamlFolder.scheme()}://{folder.resolve()}")
    for folder in filter(Path.is_dir, fallbacks):
        after_hydra = SearchPathQuery(provider="hydra")
        search_path.append("main", f"{YamlFolder.scheme()}://{folder.resolve()}", after_hydra)
    return ConfigLoaderImpl(search_path)


def no_effect(key: str) -> UserError:
    return UserError(
        f"{key} has no effect here; outputs=FOLDER chooses where runs go, and "
        "hydra/launcher and hydra/sweeper how a sweep runs"
    )


class YamlFolder(ConfigSource):
    """YAML files in which a column called `no`, `007` or `${price}` keeps its name."""

    @staticmethod
    def scheme() -> str:
        return "ctrbench"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        folder = Path(self.path, config_path)
        groups = [path.name for path in folder.iterdir() if path.is_dir()]
        configs = [path.stem for path in folder.glob("*.yaml")]
        kinds = {ObjectType.GROUP: groups, ObjectType.CONFIG: configs, None: groups + configs}
        return sorted(set(kinds[results_filter]))

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        try:
            text = path.read_text(encoding="utf-8-sig")
            header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)", text)
            root = yaml.compose(text, yaml.SafeLoader) or yaml.MappingNode(_MAPPING, [])
            if not isinstance(root, yaml.MappingNode):
                raise UserError(f"{path} must hold lines of the form `setting: value`")
            is_data = config_path.startswith("data/") and (not header or header[1] != "_global_")
            _quote_text(root, "data" if is_data else "")
            config = OmegaConf.create(yaml.serialize(root))
        except (yaml.YAMLError, UnicodeError, OmegaConfBaseException) as error:
            raise UserError(f"{path} is not valid YAML in UTF-8: {error}") from error
        for key in OmegaConf.select(config, "hydra") or ():
            if key not in HYDRA_KEYS:
                raise no_effect(f"hydra.{key} in {path}")
        package = {"package": header[1] if header else None}
        return ConfigResult(self.provider, self.full_path(), config, package)

    def _file(self, config_path: str) -> Path:
        return Path(self.path, config_path.removesuffix(".yaml") + ".yaml")


def _quote_text(node: yaml.Node, key: str, in_list: bool = False) -> None:
    """Put the values of text settings in quotes, so that YAML gives them no other meaning."""
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            _quote_text(value, f"{key}.{name.value}".removeprefix("."))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _quote_text(item, key, in_list=True)
    elif key in TEXT_SETTINGS and (in_list or node.tag != _NULL):
        node.value, node.tag = escaped(node.value, key, in_yaml=True), _TEXT
        node.style = '"'  # type: ignore[attr-defined]
