"""Where Hydra finds the YAML files, and how users' own text in them is kept as text."""

import re
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.version import Version, getbase, setbase
from omegaconf import OmegaConf
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from ctrbench.config import GROUPS, PACKAGED
from ctrbench.errors import UserError

LITERAL = ("data", "init_from", "outputs")
"""The sections that hold paths, column names and cell values: nothing in them is interpreted."""
HYDRA_KEYS = ("launcher", "sweeper", "mode", "searchpath")  # the rest would be ignored


def config_loader(own: Path | None) -> ConfigLoaderImpl:
    """Hydra's loader over the packaged configs and the user's `own` folder, which wins."""
    if not isinstance(getbase(), Version):  # else a Hydra program around this one has chosen
        setbase("1.3")
    setup_globals()
    search_path = create_config_search_path(None)
    SourcesRegistry.instance().register(LiteralSource)
    for folder in (PACKAGED, own):
        if folder and folder.is_dir():
            search_path.prepend("main", f"{LiteralSource.scheme()}://{folder}")
    return ConfigLoaderImpl(search_path)


def escaped(value: Any) -> Any:
    """Write `${` so that OmegaConf gives it back as it was."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


class LiteralSource(FileConfigSource):
    """YAML files in which a column called `no`, `007` or `${price}` keeps its name."""

    @staticmethod
    def scheme() -> str:
        return "ctrbench"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = path.read_text(encoding="utf-8-sig")
            loader = get_yaml_loader()(text)
            root = loader.get_single_node() or yaml.MappingNode("tag:yaml.org,2002:map", [])
            if not isinstance(root, yaml.MappingNode):
                raise UserError(f"{path} must hold lines of the form `setting: value`")
            for key, node in root.value:
                in_data_file = config_path.startswith("data/") and key.value != "defaults"
                if in_data_file or key.value in LITERAL:
                    _keep_as_text(node)
            config = OmegaConf.create(loader.construct_document(root))
        except (yaml.YAMLError, UnicodeError, OmegaConfBaseException) as error:
            raise UserError(f"{path} is not valid YAML in UTF-8: {error}") from error
        # Most Hydra projects have such a file, and it would take the place of ours.
        if config_path.removesuffix(".yaml") == "config":
            _require_our_groups(config, path)
        for key in OmegaConf.select(config, "hydra") or ():
            if key not in HYDRA_KEYS:
                raise no_effect(f"hydra.{key} in {path}")
        return ConfigResult(
            config=config,
            path=self.full_path(),
            provider=self.provider,
            header=self._get_header_dict(text),
        )


def no_effect(key: str) -> UserError:
    return UserError(
        f"{key} has no effect here; outputs=FOLDER chooses where runs go, and "
        "hydra/launcher and hydra/sweeper how a sweep runs"
    )


def _require_our_groups(config: Any, path: Path) -> None:
    listed = {key for entry in config.get("defaults") or [] if entry != "_self_" for key in entry}
    if lacking := [group for group in GROUPS if group not in listed]:
        raise UserError(
            f"{path} replaces ctrbench's own, but its defaults lack {', '.join(lacking)}; "
            f"work in another folder, or start from a copy of {PACKAGED / 'config.yaml'}"
        )


def _keep_as_text(node: yaml.Node, in_list: bool = False) -> None:
    """Leave it to each setting's type to say what its text means."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            _keep_as_text(key, in_list=True)
            _keep_as_text(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_as_text(item, in_list=True)
    elif in_list or not node.tag.endswith(":null"):
        # `\${`, as OmegaConf would have it written, is already escaped.
        node.value = re.sub(r"(?<!\\)(\\\\)*\$\{", lambda found: escaped(found[0]), node.value)
        node.tag = "tag:yaml.org,2002:str"
