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

    add = command(commands.resume)
    add("path", type=Path, metavar="RUN_OR_SWEEP")
    add("words", nargs="*", default=[], metavar="KEY=VALUE", help="a sweep's launcher or more jobs")

    return parsers
