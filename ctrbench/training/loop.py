"""The training loop: steps, evaluations, early stopping, and the best weights."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm

from ctrbench.config.schema import ResolvedSettings
from ctrbench.data.rows import Rows
from ctrbench.errors import Diverged
from ctrbench.kernels import torch_state
from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import runs_kernels
from ctrbench.metrics import merit, metrics
from ctrbench.models.build import shift_bias
from ctrbench.training import checkpoint, scoring
from ctrbench.training.average import Average
from ctrbench.training.devices import bf16, tf32
from ctrbench.training.loader import Loader
from ctrbench.training.optimizer import Gradient, Optimizer, decayed
from ctrbench.training.probe import Behaviour

_LEAST_GAIN = 1e-6

log = logging.getLogger(__name__)
_deadline = ContextVar("deadline", default=math.inf)


@contextmanager
def stopping_at(deadline: float) -> Iterator[None]:
    """Have training in the block end at this `time.monotonic`, with the best weights so far."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


@dataclass
class Progress:
    """With the tensors, all that a run needs in order to go on as if it had never stopped."""

    step: int = 0
    best_score: float = -math.inf
    best_epoch: float = 0.0
    misses: int = 0
    lr_scale: float = 1.0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        behaviour: Behaviour,
        loader: Loader,
        valid: Rows,
        settings: ResolvedSettings,
    ) -> None:
        self.model, self.loader, self.valid = model, loader, valid
        self.settings, self.lr = settings.trainer, settings.optimizer.lr
        self.logit_offset = math.log(settings.data.negative_rate)  # undoes the sampling
        self.optimizer = Optimizer(
            model,
            settings.optimizer,
            behaviour.tables,
            behaviour.linear_tables,
            len(loader.rows),
            loader.steps_per_epoch,
        )
        self.average = Average(self.optimizer, self.settings.average * loader.steps_per_epoch)
        self.best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        self.progress, self._is_warm = Progress(), settings.init_from is not None
        self.last_step = self.settings.epochs * loader.steps_per_epoch
        self._fused = behaviour.is_fused and runs_kernels(next(model.parameters()))

    def fit(self, on_evaluation: Callable[[], None] = lambda: None) -> None:
        """Train until the epochs or the patience run out, and leave the best weights in place."""
        progress, settings = self.progress, self.settings
        self._compile()
        if self._is_warm and not progress.history:  # the parent's weights may be the best
            self._evaluate(None)
        batches = self.loader.batches(progress.step)
        hidden = True if self.loader.ranks.rank else None  # None: on a terminal only
        with tqdm(unit="step", leave=False, disable=hidden, dynamic_ncols=True) as bar:
            while progress.step < self.last_step and progress.misses < settings.patience:
                loss = self._train(islice(batches, self._steps_to_evaluation(bar)), bar)
                bar.clear()
                self._evaluate(loss)
                on_evaluation()
                if time.monotonic() > _deadline.get():
                    break
        self.optimizer.close()
        self.model.load_state_dict(self.best)
        self.model.eval()
        shift_bias(self.model, self.logit_offset)
        self.logit_offset = 0.0

    def step(self, batch: Rows) -> Tensor:
        """Take one step, and return this process's part of the loss."""
        loss = self._backpropagate(batch)
        gradients = self.loader.ranks.summed(self.optimizer.take_gradients(), self.model)
        self.progress.step += 1
        self.average.before_step(gradients, self.progress.step)
        self.optimizer.step(gradients, self.progress.step, self.progress.lr_scale)
        self.average.after_step()
        return loss

    def logits(self, split: Rows) -> np.ndarray:
        """The split's logits, each row scored by one process."""
        part = scoring.logits(self.model, split[self.loader.ranks.share(0, len(split))])
        return np.concatenate(self.loader.ranks.gathered(part)) + np.float32(self.logit_offset)

    def save(self, path: Path) -> None:
        checkpoint.save(path, self._tensors(), asdict(self.progress))

    def restore(self, path: Path) -> None:
        self.progress = Progress(**checkpoint.load_into(self._tensors(), path))

    def _tensors(self) -> dict[str, Tensor]:
        owners = {"model": self.model.state_dict(), "best": self.best}
        owners |= {"optimizer": self.optimizer.state, "average": self.average.state}
        return {f"{owner}/{name}": t for owner, held in owners.items() for name, t in held.items()}

    def _backpropagate(self, batch: Rows) -> Tensor:
        model: Any = self.model
        if self._fused:
            logits = model.backpropagate(batch.ids, batch.values, batch.labels, batch.weights)
            return _loss(logits, batch)
        with tf32(self.settings.precision == "tf32"):
            with bf16(self.settings.precision == "bf16", self.loader.device):
                logits = model(batch.ids, batch.values)
            loss = _loss(logits.float(), batch)
            loss.backward()
        return loss.detach()

    def _compile(self) -> None:
        """Load or compile the kernels before the timed loop, on a step that leaves no trace."""
        self.model.eval()
        self._backpropagate(next(self.loader.batches(0))[:2])
        no_rows: dict[str, Gradient] = {
            name: RowGradient(gradient.rows[:0], gradient.values[:0])
            for name, gradient in self.optimizer.take_gradients().items()
            if isinstance(gradient, RowGradient)
        }
        if no_rows:
            self.average.before_step(no_rows, 1)
            self.optimizer.step(no_rows, 1)
        self.model.train()

    def _steps_to_evaluation(self, bar: tqdm) -> int:
        steps, parts = self.loader.steps_per_epoch, self.settings.evals_per_epoch
        epoch, done = divmod(self.progress.step, steps)
        bar.set_description(f"epoch {epoch + 1}", refresh=False)
        bar.reset(steps)
        bar.update(done)
        part = done * parts // steps + 1
        return -(-part * steps // parts) - done

    def _train(self, batches: Iterator[Rows], bar: tqdm) -> float:
        """Take the steps up to the next evaluation, and return their mean loss."""
        progress, ranks = self.progress, self.loader.ranks
        first, started, losses = progress.step, time.perf_counter(), []
        # Seeded anew here, so that a checkpoint need hold no generator's state.
        seed = np.random.SeedSequence([self.loader.seed, first, ranks.rank]).generate_state(1)
        torch_state.seed(int(seed[0]), self.loader.device)
        for batch in batches:
            losses.append(self.step(batch))
            bar.update()
            if time.monotonic() > _deadline.get():
                break
            # Reading the loss would stall a GPU, and processes can only stop together.
            if losses[-1].is_cpu and ranks.size == 1 and not math.isfinite(losses[-1]):
                break
        found = ranks.total(torch.stack(losses)).double().cpu()
        progress.seconds += time.perf_counter() - started
        if not found.isfinite().all():
            step = first + 1 + int(found.isfinite().byte().argmin())
            raise Diverged(f"the loss is not finite at step {step}; try a lower optimizer.lr")
        return float(found.mean())

    def _evaluate(self, train_loss: float | None) -> None:
        progress, valid, entry = self.progress, self.valid, self._entry(train_loss)
        epoch = entry["epoch"]
        with self.average.applied(progress.step):
            logits = self.logits(valid)
            if not np.isfinite(logits).all():
                cause = f"the validation scores are not finite after step {progress.step}"
                raise Diverged(f"{cause}; try a lower optimizer.lr")
            found = metrics(valid.labels, logits, valid.weights, valid.groups)
            score = merit(found, self.settings.monitor)
            if improved := score >= progress.best_score + _LEAST_GAIN:
                self._keep_weights()
        if improved:
            progress.best_score, progress.best_epoch, progress.misses = score, epoch, 0
        else:
            progress.misses += 1
            progress.lr_scale *= self.settings.lr_decay
        shown = [name for name in ("auc", "logloss", "group_auc") if name in found]
        progress.history.append(entry | {f"valid_{name}": found[name] for name in shown})
        trained = "the parent run   " if train_loss is None else f"train loss {train_loss:.4f}"
        line = "epoch %5.2f  %s  valid AUC %.4f  logloss %.4f%s"
        log.info(line, epoch, trained, found["auc"], found["logloss"], "  best" * improved)

    def _entry(self, train_loss: float | None) -> dict[str, Any]:
        """What the history records of the training so far."""
        step, lr = self.progress.step, decayed(self.lr, self.progress.lr_scale)
        epoch = round(step / self.loader.steps_per_epoch, 3)
        return {"epoch": epoch, "step": step, "train_loss": train_loss, "lr": lr}

    def _keep_weights(self) -> None:
        for name, tensor in self.model.state_dict().items():
            self.best[name].copy_(tensor)


def _loss(logits: Tensor, batch: Rows) -> Tensor:
    return binary_cross_entropy_with_logits(logits, batch.labels, batch.weights, reduction="sum")
