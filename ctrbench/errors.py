"""The errors that end a command with one message in place of a traceback."""

from collections.abc import Collection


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
