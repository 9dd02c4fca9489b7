"""The errors that end a command with one message in place of a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(ValueError):
    """Bad input or a bad setting. The message gives the cause and the fix; exit status 2."""


class BadSetting(UserError):
    """Such as "trainer.batch_size is 0; use 1 or more"."""

    def __init__(self, key: str, value: object, fix: str) -> None:
        super().__init__(key, value, fix)
        self.key = key

    def __str__(self) -> str:
        return "{} is {}; use {}".format(*self.args)


class UnknownSetting(UserError):
    def __init__(self, key: str, hint: str, owner: str = "") -> None:
        super().__init__(key, hint, owner and f" of {owner}")
        self.key = key

    def __str__(self) -> str:
        return "{0} is not a setting{2}; {1}".format(*self.args)


class RunError(RuntimeError):
    """A run that started well and could not finish; exit status 1."""


class Diverged(RunError):
    """The loss stopped being a finite number."""


class IdOutOfRange(IndexError):
    """An id that its field does not have. It stops before any kernel, which would not check it."""


def require(holds: bool, setting: str, value: object, fix: str) -> None:
    if not holds:
        raise BadSetting(setting, value, fix)


def require_one_of(choices: Collection[object], setting: str, value: object) -> None:
    require(value in choices, setting, value, "one of " + ", ".join(map(str, choices)))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Tell a file that is missing, or that the user may not read, from a damaged one."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing; copy it again or repeat the run") from None
    except OSError as error:
        fix = "; ask its owner to let you read it" if isinstance(error, PermissionError) else ""
        raise UserError(f"cannot read {path}: {error.strerror}{fix}") from error


def require_readable(path: Path) -> None:
    """For a file that a library will open, whose own error would not give the cause."""
    with reading(path):
        path.open("rb").close()
