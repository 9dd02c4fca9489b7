"""What each command does. A docstring is its line in `--help`.

Each imports what it needs when it is called, so that none waits for another's libraries.
"""

from pathlib import Path

from ctrbench.errors import UserError


def train(
    words: list[str], multirun: bool, cfg: str | None, version: bool, shell_completion: str | None
) -> None:
    if version:
        from importlib import metadata

        print("ctrbench", metadata.version("ctrbench"))
    elif shell_completion:
        from ctrbench.cli.completion import answer

        print(answer(shell_completion))
    else:
        from ctrbench.cli import training

        training.start(words, multirun, cfg)


def compare(paths: list[Path]) -> None:
    """Rank runs, and say which differences are real."""
    raise UserError("compare is not wired yet")


def resume(path: Path, words: list[str]) -> None:
    """Continue an interrupted run or sweep in its own folder."""
    from ctrbench.cli import training

    training.resume(path, words)
