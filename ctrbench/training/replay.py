"""Training without validation rows, by repeating the schedule that gave an earlier run its best."""

import logging
from typing import Any

from tqdm import tqdm

from ctrbench.runs.recipes import Recipe
from ctrbench.training.loop import Trainer

log = logging.getLogger(__name__)


class Replay(Trainer):
    """It stops where that run was best, and at each epoch has the rate that the run had there."""

    def __init__(self, recipe: Recipe, *parts: Any) -> None:
        super().__init__(*parts)
        self.rates, epochs = recipe["rates"], recipe["best_epoch"]
        self.last_step = max(round(epochs * self.loader.steps_per_epoch), int(epochs > 0))

    def _steps_to_evaluation(self, bar: tqdm) -> int:
        progress = self.progress
        steps = min(super()._steps_to_evaluation(bar), self.last_step - progress.step)
        # Recorded epochs are rounded, so the middle of these steps finds their rate more surely.
        epoch = (progress.step + steps / 2) / self.loader.steps_per_epoch
        lr = next((lr for until, lr in self.rates if epoch <= until), self.rates[-1][1])
        progress.lr_scale = lr / self.lr
        return steps

    def _evaluate(self, train_loss: float | None) -> None:
        if train_loss is None:  # a warm start's first look at its parent
            return
        self.progress.history.append(entry := self._entry(train_loss))
        with self.average.applied(self.progress.step):
            self._keep_weights()
        log.info("epoch %5.2f  train loss %.4f", entry["epoch"], train_loss)
