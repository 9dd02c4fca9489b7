"""Running and timing programs, side by side."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from benchmarks.table import OURS, Figure, print_rows
from ctrbench.runs.folder import RunFolder

CTRBENCH = Path(sys.executable).with_name("ctrbench")
DRIVERS = Path(__file__).with_name("drivers")
Side = Callable[[RunFolder | None], Figure]  # given our run of this round, which a peer mirrors


class NotMeasured(Exception):
    """This machine lacks a peer or a device."""


@dataclass
class Finished:
    output: str
    seconds: float = 0
    memory_mb: float = 0
    private_mb: float = 0  # without mapped files, which the system can drop

    @property
    def answer(self) -> Any:
        """What a driver printed last, as JSON."""
        return json.loads(self.output.splitlines()[-1])

    def timed(self, **facts: Any) -> Figure:
        return Figure(self.seconds, "s", memory_mb=self.memory_mb, **facts)


@dataclass
class Bench:
    work: Path
    rows: int
    rounds: int
    seconds: int
    fuxictr: Path | None
    fuxictr_python: Path
    libffm: Path | None
    xlearn: Path | None
    failed: bool = False

    def __post_init__(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        os.environ["CTRBENCH_CACHE"] = str(self.work / "cache")
        self._scratch = tempfile.TemporaryDirectory(prefix="scratch-", dir=self.work)
        self.scratch = Path(self._scratch.name)  # removed at exit

    def fresh(self) -> Path:
        """An empty folder that lasts until the next line has been printed."""
        return Path(tempfile.mkdtemp(prefix="line-", dir=self.scratch))

    @cached_property
    def rates(self) -> dict[str, float]:
        return self.driver("machine_rates.py").answer

    def execute(self, *command: object, cwd: Path | None = None, **environment: str) -> Finished:
        words, finished, over = list(map(str, command)), Finished(""), threading.Event()
        started = time.perf_counter()
        with psutil.Popen(
            words,
            cwd=cwd or self.fresh(),
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            threading.Thread(target=_watch, args=(process, finished, over), daemon=True).start()
            finished.output, errors = process.communicate()
            finished.seconds = time.perf_counter() - started
            over.set()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words, finished.output, errors)
        return finished

    def driver(self, name: str, *arguments: object) -> Finished:
        return self.execute(sys.executable, DRIVERS / name, *arguments)

    def train(self, *words: str, cold: bool = False) -> tuple[RunFolder, Finished]:
        """One run of the real command, on the CPU unless `words` name a device."""
        folder = self.fresh()
        device = [] if any(word.startswith("device=") for word in words) else ["device=cpu"]
        cache = {"CTRBENCH_CACHE": str(folder / "cache")} if cold else {}
        finished = self.execute(CTRBENCH, *words, *device, cwd=folder, **cache)
        (result,) = folder.glob("outputs/*/result.json")
        return RunFolder(result.parent), finished

    def line(
        self,
        title: str,
        ours: Callable[[], Figure],
        others: dict[str, Side] | None = None,
        share: Callable[[RunFolder], str] | None = None,
    ) -> dict[str, Figure | str]:
        """Run the sides in turn, round after round, and print the best figure of each."""
        sides: dict[str, Side] = {OURS: lambda _: ours(), **(others or {})}
        found: dict[str, list[Figure]] = {name: [] for name in sides}
        reasons: dict[str, str] = {}
        started, run = time.perf_counter(), None
        for done in range(1, self.rounds + 1):
            round_started = time.perf_counter()
            for name, side in sides.items():
                if OURS in reasons:
                    reasons[name] = reasons.get(name, "not measured")
                if name in reasons:
                    continue
                print(f"{title}: {name}, round {done}", file=sys.stderr)
                try:
                    found[name].append(side(run))
                except NotMeasured as reason:
                    reasons[name] = f"not measured ({reason})"
                except subprocess.CalledProcessError as error:
                    print(error, error.output[-2000:], error.stderr, sep="\n", file=sys.stderr)
                    reasons[name], self.failed = "failed", True
                run = found[OURS][-1].run if found[OURS] else None
            now = time.perf_counter()
            if OURS in reasons or now - started + now - round_started > self.seconds:
                break
        best = {
            name: reasons.get(name) or max(found[name], key=lambda f: f.speed) for name in sides
        }
        run = getattr(best[OURS], "run", None)
        print_rows(title, best, share(run) if share and run else "", done)
        for folder in self.scratch.glob("line-*"):
            shutil.rmtree(folder)
        return best


def _watch(process: psutil.Process, finished: Finished, over: threading.Event) -> None:
    # Sampled, since the peak that `wait4` reports starts from this process's own.
    with suppress(psutil.Error):
        while not over.wait(0.02):
            memory = process.memory_info()
            private = memory.rss - getattr(memory, "shared", 0)
            finished.memory_mb = max(finished.memory_mb, memory.rss / 1e6)
            finished.private_mb = max(finished.private_mb, private / 1e6)
