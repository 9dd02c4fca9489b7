"""Telling how each job of a sweep ends, as soon as it does."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ctrbench.report import text
from ctrbench.sweep.folder import SweepFolder

_ENDED = ("done", "failed", "diverged")

log = logging.getLogger(__name__)


def title(sweep: SweepFolder, number: int) -> str:
    total = "" if "auto" in sweep.plan else f"/{max(len(sweep.jobs), sweep.plan['trials'] or 0)}"
    return text.printable(f"[{number + 1}{total}] {sweep.jobs[number]['label']}".strip())


def tell(sweep: SweepFolder, number: int) -> None:
    result = sweep.result_of(number)
    if result["status"] == "done":
        valid = result["metrics"]["valid"]
        scores = map(text.decimal, (valid["auc"], valid["logloss"]))
        log.info("%s: done, validation AUC %s, logloss %s", title(sweep, number), *scores)
    else:
        cause = text.printable(result.get("error") or "it did not start")
        log.error("%s: %s: %s", title(sweep, number), result["status"], cause)


@contextmanager
def watching(sweep: SweepFolder, numbers: Sequence[int]) -> Iterator[None]:
    """Tell of jobs that run elsewhere: a launcher says nothing until the last has ended."""
    # Each with its result so far, since a resumed job's old failure is no news.
    untold = {number: sweep.result_of(number) for number in numbers}
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.5):
            for number, before in list(untold.items()):
                result = sweep.result_of(number)
                if result != before and result["status"] in _ENDED:
                    tell(sweep, number)
                    del untold[number]

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    for number in untold:
        tell(sweep, number)
