"""The folder of a sweep: every planned job's settings, and the runs that have started."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ctrbench.comparison.variants import written
from ctrbench.config.compose import Job
from ctrbench.config.schema import Settings
from ctrbench.errors import UserError
from ctrbench.files import atomic, write_json
from ctrbench.runs.folder import RunFolder

FORMAT = 1
PLAN = "sweep.json"


class SweepFolder:
    """Only the command writes the plan, and a job only `.started/NUMBER`, which names its run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / PLAN).is_file()

    @classmethod
    def create(cls, parent: Path, words: Sequence[str], kind: str = "sweep") -> Self:
        folder = cls(parent / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{kind}_{secrets.token_hex(3)}")
        try:
            folder.path.mkdir(parents=True)
        except OSError as error:
            raise UserError(
                f"cannot record a sweep in {parent}: {error.strerror}; choose another outputs="
            ) from error
        plan = {"format": FORMAT, "cwd": str(Path.cwd()), "words": list(words), "trials": None}
        write_json(folder.path / PLAN, plan | {"jobs": []})
        return folder

    @cached_property
    def plan(self) -> dict[str, Any]:
        file = self.path / PLAN
        try:
            plan = json.loads(file.read_bytes())
            is_newer = plan["format"] > FORMAT
            is_whole = is_newer or (
                {"cwd", "words", "trials"} <= plan.keys()
                and all({"label", "overrides", "settings"} <= job.keys() for job in plan["jobs"])
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            is_whole = False
        if not is_whole:
            raise UserError(f"{file} is cut short or damaged; copy it again or repeat the sweep")
        if is_newer:
            raise UserError(f"{self.path} was written by a newer ctrbench; upgrade ctrbench")
        return plan

    @property
    def jobs(self) -> list[dict[str, Any]]:
        return self.plan["jobs"]

    def note(self, **facts: Any) -> None:
        """Keep in the plan what a search needs in order to go on."""
        self.plan.update(facts)
        write_json(self.path / PLAN, self.plan)

    def add(self, jobs: Sequence[Job], swept: Sequence[str]) -> list[int]:
        """Record the jobs and give their numbers. The same settings are the same job."""
        numbers = {_identity(job["settings"]): number for number, job in enumerate(self.jobs)}
        added = []
        for job in jobs:
            settings = job.settings.plain()
            added.append(numbers.setdefault(_identity(settings), len(self.jobs)))
            if added[-1] == len(self.jobs):
                shown = (key for key in swept if key in job.overrides)
                label = " ".join(f"{key}={written(job.overrides[key])}" for key in shown)
                self.jobs.append({"label": label, "overrides": job.overrides, "settings": settings})
        write_json(self.path / PLAN, self.plan)
        return added

    def run_of(self, number: int) -> RunFolder | None:
        try:
            name = (self.path / ".started" / str(number)).read_text(encoding="utf-8")
        except FileNotFoundError:
            return None
        run = self.path / name
        # A run that was killed before it saved its settings has nothing to go on from.
        is_run = run.resolve().parent == self.path.resolve() and (run / "config.yaml").exists()
        return RunFolder(run) if is_run else None

    def started(self, number: int, run: RunFolder) -> None:
        (self.path / ".started").mkdir(exist_ok=True)
        with atomic(self.path / ".started" / str(number)) as draft:
            draft.write_text(run.path.name, encoding="utf-8")

    def result_of(self, number: int) -> dict[str, Any]:
        """The job's result.json, or one like it with the status `planned` or `unreadable`."""
        try:
            return run.result if (run := self.run_of(number)) else {"status": "planned"}
        except UserError as error:
            return {"status": "unreadable", "error": str(error)}

    def status_of(self, number: int) -> str:
        return self.result_of(number)["status"]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise UserError(f"{self.path} is still running; wait for it or stop it") from None
        try:
            yield
        finally:
            lock.release()


def _identity(settings: dict[str, Any]) -> str:
    """The same for a plan that was written before a setting existed."""
    return json.dumps(Settings(**settings).plain(), sort_keys=True)
