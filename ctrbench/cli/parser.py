"""The commands and their options."""

import argparse
import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from ctrbench.cli import commands
from ctrbench.config import OWN, Places
from ctrbench.errors import UserError

_READING = re.compile(r"data\.\w+=")
_EXAMPLES = """\
examples:
  ctrbench model=xdeepfm data=criteo
  ctrbench model=ffm data=table data.path=clicks.csv data.label=click
  ctrbench auto data=table data.path=clicks.csv data.label=click
  ctrbench -m model=xdeepfm model.cin_depth=1,2,3,4 seed=1,2,3

settings:
  GROUP=NAME       a config, from ./conf or packaged; the groups are model,
                   data, optimizer, trainer and experiment
  GROUP.KEY=VALUE  one setting; --cfg job shows them all
  ~GROUP.KEY       drop a config's value, so that the default holds
  seed=N, device=NAME, init_from=RUN, outputs=FOLDER
"""


class _Once(argparse.Action):
    """argparse's own action would let a second value silently replace the first."""

    is_given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if self.is_given:
            parser.error(f"{option} is given twice, and takes one value")
        self.is_given = True
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    options: tuple[str, ...] = ()  # for completion: argparse keeps its own list private

    def add_argument(self, *names: Any, **details: Any) -> argparse.Action:
        if names[0].startswith("-"):
            details.setdefault("action", _Once)
        action = super().add_argument(*names, **details)
        self.options += tuple(action.option_strings)
        return action

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def parse(argv: list[str]) -> tuple[Callable[..., None], dict[str, Any]]:
    """The function that carries out a command line, and its arguments."""
    named = subcommands()
    parser = named.get(argv[0]) if argv else None
    if parser is None:
        arguments = _training_arguments(argv, named)
    elif parser.get_default("reading") is None:
        arguments = vars(parser.parse_intermixed_args(argv[1:]))
    else:  # argparse would take these words for a FILE or for more columns to --keep
        reading = [word for word in argv if _READING.match(word)]
        others = [word for word in argv[1:] if word not in reading]
        arguments = vars(parser.parse_intermixed_args(others)) | {"reading": reading}
    if "config_name" in arguments:
        arguments["places"] = Places(
            *map(arguments.pop, ("config_path", "config_dir", "config_name"))
        )
    return arguments.pop("command"), arguments


def _training_arguments(argv: list[str], named: dict[str, Parser]) -> dict[str, Any]:
    parser = training_parser(named)
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    advice = "to train, give only settings, as in: ctrbench model=ffm seed=2"
    if unknown:
        parser.error(f"{unknown[0]} is not an option; {advice}")
    if argv and argv[0].isidentifier():
        close = get_close_matches(argv[0], named, n=1, cutoff=0.7)
        advice = f"did you mean {close[0]}?" if close else advice
        parser.error(f"{argv[0]} is not a command; {advice}")
    return vars(arguments)


def _folder(text: str) -> Path:
    if not (path := Path(text).expanduser()).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return path


def _add_config_options(add: Callable[..., Any], composes: bool = True) -> None:
    """Hydra's own. A command on a finished run only looks up its model's config."""
    folder = {"type": _folder, "metavar": "DIR"}
    add("-cd", "--config-dir", **folder, help="more configs, which win over ./conf")
    if composes:
        add("-cp", "--config-path", **folder, default=OWN, help="configs in place of ./conf")
        add("-cn", "--config-name", default="config", metavar="NAME", help="the primary config")


def _add_outputs_option(add: Callable[..., Any]) -> None:
    where = "where the new run gets its folder (outputs/)"
    add("--outputs", type=Path, default=Path("outputs"), metavar="FOLDER", help=where)


def training_parser(named: dict[str, Parser]) -> Parser:
    listing = "".join(f"  {name:<12}{parser.description}\n" for name, parser in named.items())
    parser = Parser(
        prog="ctrbench",
        usage="ctrbench [-m] [KEY=VALUE ...]\n       ctrbench COMMAND ...",
        description="Train, evaluate and compare click-through-rate models.",
        epilog=f"commands (each has its own --help):\n{listing}\n{_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(command=commands.train)
    add = parser.add_argument
    add("words", nargs="*", metavar="KEY=VALUE", help="the settings of the run")
    add("-m", "--multirun", action="store_true", help="run every combination of a,b,c values")
    add("-c", "--cfg", choices=["job", "hydra"], help="print the settings and run nothing")
    _add_config_options(add)
    add("--version", action="store_true", help="print the version")
    add(
        "-sc",
        "--shell-completion",
        metavar="install=SHELL",
        help='for bash, zsh or fish: eval "$(ctrbench -sc install=bash)"',
    )
    return parser


def subcommands() -> dict[str, Parser]:
    parsers: dict[str, Parser] = {}

    def command(function: Callable[..., None]) -> Callable[..., Any]:
        name = function.__name__
        parser = parsers[name] = Parser(prog=f"ctrbench {name}", description=function.__doc__)
        parser.set_defaults(command=function)
        return parser.add_argument

    def command_on_run(function: Callable[..., None]) -> Callable[..., Any]:
        add = command(function)
        add("run", type=Path, metavar="RUN", help="a finished run's folder")
        _add_config_options(add, composes=False)
        return add

    def scoring_command(function: Callable[..., None]) -> Callable[..., Any]:
        add = command_on_run(function)
        add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
        parser = parsers[function.__name__]
        parser.set_defaults(reading=[])
        parser.epilog = (
            "Where FILE is written otherwise than the training rows, add the data settings that "
            "say how, as in data.encoding=cp1252."
        )
        return add

    add = command(commands.auto)
    add("words", nargs="*", metavar="KEY=VALUE", help="the data's settings, as for a run")
    add("--minutes", type=float, metavar="M", help="end within this time, with what there is")
    _add_config_options(add)

    add = command(commands.compare)
    add("paths", nargs="*", type=Path, metavar="PATH", help="runs or folders of them (outputs/)")
    add("--format", choices=["table", "csv", "json", "md"], default="table")
    add("--baseline", help="what to compare with: a run, a model, or such as cin_depth=1")
    add("--metric", choices=["auc", "logloss"], default="auc", help="what to rank by (auc)")
    add("--html", type=Path, metavar="FILE", help="also write a page with plots")

    add = command(commands.ensemble)
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs or folders of them")
    _add_outputs_option(add)
    _add_config_options(add, composes=False)

    add = command(commands.inspect)
    add("words", nargs="*", metavar="KEY=VALUE", help="the data's settings, as for a run")
    add("--save", metavar="NAME", help="write the schema to conf/data/NAME.yaml, for data=NAME")
    _add_config_options(add)

    add = scoring_command(commands.predict)
    add("file", type=Path, metavar="FILE", help="raw rows: a file, folder or glob")
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet to write")
    add("--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to copy")

    add = scoring_command(commands.evaluate)
    add("file", type=Path, metavar="FILE", help="labelled raw rows: a file, folder or glob")
    add("--by", metavar="COLUMN", help="also give the metrics for each value of this column")
    add("--format", choices=["table", "json"], default="table")

    add = scoring_command(commands.importance)
    add("file", nargs="?", type=Path, metavar="FILE", help="labelled rows (the validation split)")
    add("--rows", type=int, default=10_000, help="the most rows to use (%(default)s)")
    add("--repeats", type=int, default=5, help="shuffles of each field (%(default)s)")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (RUN/importance.png)")
    add("--format", choices=["table", "json"], default="table")

    add = command_on_run(commands.export)
    add("--onnx", type=Path, required=True, metavar="FILE", help="the model file to write")

    add = command(commands.resume)
    add("path", type=Path, metavar="RUN_OR_SWEEP", help="its folder")
    add("words", nargs="*", default=[], metavar="KEY=VALUE", help="a sweep's launcher or more jobs")
    _add_config_options(add)

    _add_outputs_option(command_on_run(commands.refit))

    add = command(commands.download)
    add("name", metavar="NAME", help="such as criteo_x1; it is then read by data=NAME")

    add = command(commands.cache)
    add("action", nargs="?", choices=["list", "clear"], default="list")

    return parsers
