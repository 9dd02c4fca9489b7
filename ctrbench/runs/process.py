"""Process-wide state that a run borrows while it is recorded, and then puts back."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class _RunLog(logging.FileHandler):
    def flush(self) -> None:
        with suppress(OSError):  # a full disk costs lines of the log, not the run
            super().flush()


@contextmanager
def log_copied_to(file: Path) -> Iterator[None]:
    logger, handler = logging.getLogger("ctrbench"), _RunLog(file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield
    except Exception as error:
        # The traceback goes to the file alone; the terminal gets one message.
        trace = (type(error), error, error.__traceback__)
        handler.handle(logging.LogRecord("", logging.ERROR, "", 0, "The run stopped.", (), trace))
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        with suppress(OSError):
            handler.close()


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
