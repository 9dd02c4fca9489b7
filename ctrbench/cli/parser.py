"""The commands and their options."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ctrbench.cli import commands
from ctrbench.errors import UserError

_EXAMPLES = """\
examples:
  ctrbench model=xdeepfm data=criteo
  ctrbench model=ffm data=table data.path=clicks.csv data.label=click
  ctrbench -m model=xdeepfm model.cin_depth=1,2,3,4 seed=1,2,3

settings:
  model=, data=, optimizer=, trainer= and experiment= choose a config, from ./conf or packaged.
  SECTION.KEY=VALUE changes one setting; --cfg job shows them all.
  seed=, device=, init_from=RUN and outputs=FOLDER have no section.
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


def parse(argv: list[str]) -> tuple[Callable[..., None], dict[str, Any]]:
    """The function that carries out a command line, and its arguments."""
    named = subcommands()
    if argv and argv[0] in named:
        parser, argv = named[argv[0]], argv[1:]
    else:
        parser = training_parser(named)
    arguments = vars(parser.parse_intermixed_args(argv))
    return arguments.pop("command"), arguments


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

    def command(function: Callable[..., None], takes_run: bool = False) -> Callable[..., Any]:
        name = function.__name__
        parser = parsers[name] = Parser(prog=f"ctrbench {name}", description=function.__doc__)
        parser.set_defaults(command=function)
        if takes_run:
            parser.add_argument("run", type=Path, metavar="RUN", help="a finished run's folder")
        return parser.add_argument

    add = command(commands.compare)
    add("paths", nargs="*", type=Path, metavar="PATH", help="runs or folders of them (outputs/)")
    add("--format", choices=["table", "csv", "json", "md"], default="table")
    add(
        "--baseline", help="compare with this, not the best: a run, a model, or such as cin_depth=1"
    )
    add("--metric", choices=["auc", "logloss"], default="auc", help="what to rank by (auc)")
    add("--html", type=Path, metavar="FILE", help="also write a page with plots")

    add = command(commands.inspect)
    add("words", nargs="*", metavar="KEY=VALUE", help="the data's settings, as for a run")

    add = command(commands.predict, takes_run=True)
    add("file", type=Path, metavar="FILE", help="raw rows: a file, folder or glob")
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet to write")
    add("--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to copy")
    _add_scoring_options(add)

    add = command(commands.evaluate, takes_run=True)
    add("file", type=Path, metavar="FILE", help="labelled raw rows: a file, folder or glob")
    add("--by", metavar="COLUMN", help="also give the metrics for each value of this column")
    add("--format", choices=["table", "json"], default="table")
    _add_scoring_options(add)

    add = command(commands.importance, takes_run=True)
    add("file", nargs="?", type=Path, metavar="FILE", help="labelled rows (the validation split)")
    add("--rows", type=int, default=10_000, help="the most rows to use (%(default)s)")
    add("--repeats", type=int, default=5, help="shuffles of each field (%(default)s)")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (RUN/importance.png)")
    add("--format", choices=["table", "json"], default="table")
    _add_scoring_options(add)

    add = command(commands.export, takes_run=True)
    add("--onnx", type=Path, required=True, metavar="FILE", help="the model file to write")

    add = command(commands.resume)
    add("path", type=Path, metavar="RUN_OR_SWEEP")
    add("words", nargs="*", default=[], metavar="KEY=VALUE", help="a sweep's launcher or more jobs")

    add = command(commands.download)
    add("name", metavar="NAME", help="such as criteo_x1; it is then read by data=NAME")

    add = command(commands.cache)
    add("action", nargs="?", choices=["list", "clear"], default="list")

    return parsers


def _add_scoring_options(add: Callable[..., Any]) -> None:
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add(
        "words",
        nargs="*",
        default=[],
        metavar="data.KEY=VALUE",
        help="how to read FILE, where it is written otherwise than the training rows",
    )
