"""Tab completion of commands, options, configs and settings."""

import os
from contextlib import suppress

from ctrbench.cli.parser import subcommands, training_parser
from ctrbench.errors import UserError, require_one_of

_BASH = """\
_ctrbench() {
    COMPREPLY=($(COMP_LINE=${COMP_LINE:0:COMP_POINT} "$1" -sc query=bash 2>/dev/null))
    [[ ${COMPREPLY[0]} == *[=.] ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _ctrbench ctrbench"""
_ZSH = """\
_ctrbench() {
    local -a found=($(COMP_LINE=${(j: :)words[1,CURRENT]} $words[1] -sc query=zsh 2>/dev/null))
    if (( $#found )); then compadd -Q -S '' -a found; else compset -P '*='; _files; fi
}
compdef _ctrbench ctrbench"""
_FISH = "complete -c ctrbench -a '(COMP_LINE=(commandline -cp) ctrbench -sc query=fish)'"
_SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}


def answer(request: str) -> str:
    """`install=SHELL` gives the script, and that script asks `query=SHELL`."""
    action, _, shell = request.partition("=")
    if action != "query":
        require_one_of([f"install={name}" for name in _SCRIPTS], "--shell-completion", request)
        return _SCRIPTS[shell]
    *before, word = os.environ.get("COMP_LINE", "").split(" ")
    found: list[str] = []
    with suppress(UserError):  # the line is not finished, so it need not be right
        found = [c for c in _candidates(list(filter(None, before))[1:], word) if c.startswith(word)]
    if shell == "bash" and "=" in word:  # bash starts a new word after `=`
        found = [candidate.partition("=")[2] for candidate in found]
    return "\n".join(found)


def _candidates(before: list[str], word: str) -> list[str]:
    named = subcommands()
    parser = named.get(before[0]) if before else None
    if word.startswith("-"):
        return list((parser or training_parser(named)).options)
    if parser and before[0] not in ("inspect", "auto"):
        return []  # file names, which the shell knows

    from ctrbench.config import GROUPS
    from ctrbench.config.compose import Configs
    from ctrbench.config.model import model_class, setting_names
    from ctrbench.config.schema import SECTIONS

    configs, groups = Configs(), [*GROUPS, "hydra/launcher", "hydra/sweeper"]
    key, equals, value = word.partition("=")
    if equals:
        chosen = value[: value.rfind(",") + 1]
        return [f"{key}={chosen}{name}" for name in configs.options(key)] if key in groups else []
    tree = configs.tree([each for each in before if "=" in each and "," not in each])
    if word.startswith("model."):  # only here, since the class needs torch
        return [f"model.{name}=" for name in setting_names(model_class(tree["model"]))]
    if "." in word:
        return [f"{part}.{name}=" for part, kind in SECTIONS.items() for name in kind.model_fields]
    keys = [f"{key}=" for key in dict.fromkeys([*groups, *tree])]
    return [*([] if before else named), *keys, *(f"{part}." for part in ("model", *SECTIONS))]
