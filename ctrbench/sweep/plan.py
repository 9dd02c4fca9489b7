"""The jobs that a command line asks for, all checked before the first starts."""

import itertools
import math
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf

from ctrbench.config.compose import Configs, Job
from ctrbench.config.overrides import choices, parse
from ctrbench.config.schema import Settings
from ctrbench.errors import UnknownSetting, UserError
from ctrbench.sweep import ranges
from ctrbench.training.unused import refuse_unused, unused

MAX_JOBS = 10_000
_MAX_CAUSES = 10


class Plan:
    def __init__(self, configs: Configs, words: Sequence[str]) -> None:
        self.configs, self.typed_words = configs, list(words)
        fixed = [word for word in words if not parse(word).is_sweep_override()]
        self.config = configs.compose(fixed)
        params: Any = OmegaConf.to_container(self.config.hydra.sweeper).get("params") or {}  # type: ignore[union-attr]
        self.is_ready_sweep = bool(params) or self.config.hydra.mode == RunMode.MULTIRUN
        self.is_search = "n_trials" in self.config.hydra.sweeper
        self.launcher = self.config.hydra.launcher._target_.rpartition(".")[2]
        self.launcher = self.launcher.removesuffix("Launcher").lower()
        # The command line wins over what an experiment sweeps.
        every = [*(f"{key}={value}" for key, value in params.items()), *words]
        self.words = {parse(word).key_or_group: word for word in every}
        self.swept = {
            key: parse(word) for key, word in self.words.items() if parse(word).is_sweep_override()
        }
        for key, override in self.swept.items():
            if key == "outputs" or override.is_hydra_override():
                raise UserError(f"{key} belongs to the whole sweep; give it one value")

    def with_values(self, values: Sequence[str]) -> list[str]:
        """The words of one job, given a word for each swept setting."""
        return list((self.words | {parse(word).key_or_group: word for word in values}).values())

    def job(self, values: Sequence[str]) -> Job:
        """Without the swept values that have no effect on it, so that equal jobs count as one."""
        job = self.configs.job(words := self.with_values(values))
        # One value for all stays, or the comparison would show its default as a difference. But a
        # run in float32 must not be recorded under another precision.
        if dropped := unused(job).keys() & {*self.swept, "trainer.precision"}:
            return self.configs.job([w for w in words if parse(w).key_or_group not in dropped])
        return job

    def outputs(self) -> Path:
        first = [ranges.samples(override)[0] for override in self.swept.values()]
        return self.configs.outputs(self.with_values(first))

    def jobs(self, check: Callable[[Settings], None] = lambda settings: None) -> list[Job]:
        """Every combination; for a search, samples that touch every value and bound."""
        if self.is_search:
            samples = [ranges.samples(override) for override in self.swept.values()]
            first = [words[0] for words in samples]
            each = [[*first, word] for words in samples for word in words]
            return self._checked(each or [[]], check)
        if (count := math.prod(map(ranges.size, self.swept.values()))) > MAX_JOBS:
            raise UserError(f"this sweep has {count:,} jobs; ask for {MAX_JOBS:,} or fewer")
        if count == 0:
            raise UserError("this sweep has no jobs; give each swept setting a value")
        return self._checked(list(itertools.product(*map(choices, self.swept.values()))), check)

    def _checked(
        self, combinations: Sequence[Sequence[str]], check: Callable[[Settings], None]
    ) -> list[Job]:
        jobs, causes = [], {}
        for values in combinations:
            words = self.with_values(values)
            try:
                if self.configs.compose(words).hydra.sweeper != self.config.hydra.sweeper:
                    raise UserError("a swept experiment is itself a sweep; run it on its own")
                job = self.configs.job(words)
                check(job.settings)
                jobs.append(job)
            except UserError as error:
                causes[str(error)] = error
        if not causes:
            refuse_unused(jobs)
            pairs = zip(jobs, combinations, strict=True)
            return [self.job(values) if unused(job) else job for job, values in pairs]
        if len(combinations) == 1:
            raise next(iter(causes.values()))
        lines = list(causes)[:_MAX_CAUSES]
        if len(causes) > _MAX_CAUSES:
            lines.append(f"and {len(causes) - _MAX_CAUSES} more")
        lacking = {error.key for error in causes.values() if isinstance(error, UnknownSetting)}
        advice = self._split_by_model(lacking, jobs)
        raise UserError("nothing was run, because:\n  " + "\n  ".join(lines) + advice)

    def _split_by_model(self, lacking: set[str], good: list[Job]) -> str:
        """How to write a sweep over a setting that only some of the swept models have."""
        if not (lacking and good and "model" in self.swept):
            return ""
        having = {job.overrides["model"] for job in good}
        models = [parse(word).value() for word in choices(self.swept["model"])]
        outputs = self.words.get("outputs", "outputs=outputs/study")
        lines = []
        for has in (True, False):
            names = ",".join(str(name) for name in models if (name in having) == has)
            words = self.words | {"model": f"model={names}", "outputs": outputs}
            kept = (word for key, word in words.items() if has or key not in lacking)
            lines.append(shlex.join(["ctrbench", "-m", *kept]))
        lines.append(shlex.join(["ctrbench", "compare", outputs.partition("=")[2]]))
        return "\nSweep those models apart, into one folder:\n  " + "\n  ".join(lines)
