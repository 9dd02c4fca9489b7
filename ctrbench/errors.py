"""The errors that end a command with one message in place of a traceback."""

from collections.abc import Collection


class UserError(ValueError):
    """Bad input or a bad setting. The message gives the cause and the fix; exit status 2."""


class RunError(RuntimeError):
    """A run that started well and could not finish; exit status 1."""


class Diverged(RunError):
    """The loss stopped being a finite number."""


class IdOutOfRange(IndexError):
    """An id that its field does not have. It stops before any kernel, which would not check it."""


def require(holds: bool, setting: str, value: object, fix: str) -> None:
    """Refuse a setting with a message such as "trainer.batch_size is 0; use 1 or more"."""
    if not holds:
        raise UserError(f"{setting} is {value}; use {fix}")


def require_one_of(choices: Collection[object], setting: str, value: object) -> None:
    require(value in choices, setting, value, "one of " + ", ".join(map(str, choices)))
