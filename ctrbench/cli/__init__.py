"""The `ctrbench` command: results on standard output, all else on standard error."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ctrbench.cli.completion import answer
from ctrbench.cli.parser import parse
from ctrbench.errors import RunError, UserError
from ctrbench.runs.process import sigterm_as_interrupt


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The status is 2 for a user's mistake, 1 for a failed run, 130 if stopped."""
    if argv is None:  # the process is ours
        # Full collections walk every object that torch and numba have made, many times while they
        # are imported and again at exit, and find nothing.
        gc.set_threshold(700, 10, 1000)
        atexit.register(gc.freeze)
    try:
        with _logs_on_stderr(), sigterm_as_interrupt():
            command, arguments = parse(list(sys.argv[1:] if argv is None else argv))
            if request := arguments.pop("shell_completion", None):
                print(answer(request))
            else:
                command(**arguments)
            sys.stdout.flush()
    except UserError as error:
        return _fail(error, 2)
    except RunError as error:
        return _fail(error, 1)
    except MemoryError:
        return _fail("out of memory; use a smaller model or batch", 1)
    except KeyboardInterrupt as stop:
        return _fail("; ".join(["interrupted", *getattr(stop, "__notes__", [])]), 130)
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(error, 1)
    return 0


def _fail(message: object, status: int) -> int:
    print(_printable(f"ctrbench: {message}"), file=sys.stderr)
    return status


def _printable(message: str) -> str:
    """A message may quote names from a file, whose control characters would steer the terminal."""
    from ctrbench.report.text import printable

    return "\n".join(map(printable, message.split("\n")))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable(super().format(record))


@contextmanager
def _logs_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("ctrbench"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    # Under torchrun every rank does the same, so the first speaks for all.
    handler.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
