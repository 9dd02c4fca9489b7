"""One optimizer for a whole model: row-sparse steps on its tables, dense ones on the rest."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ctrbench.config.schema import ResolvedOptimizer
from ctrbench.kernels import updates
from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import zeros
from ctrbench.layers.embedding import EmbeddingDict

_ROW_RULES = {"sgd": updates.SGD, "adagrad": updates.ADAGRAD}  # else Adam
_LEAST_LR = 1e-6

Gradient = Tensor | RowGradient


@dataclass
class _Part:
    """A parameter, with its rule and what the rule remembers."""

    weight: Tensor
    rule: str
    lr: float
    decay: float
    state: dict[str, Tensor]
    prior: float  # for all the training rows together
    growth: float  # the multiple of `lr` that its rate rises to

    @property
    def is_sparse(self) -> bool:
        """Whether a step changes only the rows that its batch read."""
        return "rows" in self.state

    @property
    def l2(self) -> float:
        return 0.0 if self.rule == "adamw" else self.decay


class Optimizer:
    """Switches the model's tables to row gradients until `close`.

    It uses no class of `torch.optim`: they import torch's compiler, which takes as long as a
    small run.
    """

    def __init__(
        self,
        model: nn.Module,
        settings: ResolvedOptimizer,
        tables: Collection[str],
        linear_tables: Collection[str],
        rows: int = 1,
        steps_per_epoch: int = 1,
    ) -> None:
        self.rows, self.steps_per_epoch = rows, steps_per_epoch
        self.clip_norm = settings.clip_norm
        self.parts = {
            name: _part(weight, settings, name in tables, name in linear_tables)
            for name, weight in model.named_parameters()
            if weight.requires_grad
        }
        # Each EmbeddingDict leaves the gradients of the rows that it read in its weight's list.
        self._row_gradients: dict[str, list[RowGradient]] = {name: [] for name in self.parts}
        self._lookups = [m for m in model.modules() if isinstance(m, EmbeddingDict)]
        sparse = {id(part.weight): name for name, part in self.parts.items() if part.is_sparse}
        finders: dict[bytes, Any] = {}
        for table in self._lookups:
            if name := sparse.get(id(table.weight)):
                table.row_gradients = self._row_gradients[name]
            # Tables over the same fields look for a batch's distinct rows just once.
            layout = table.finder.starts.tobytes() + table.finder.sizes.tobytes()
            table.finder = finders.setdefault(layout, table.finder)

    def close(self) -> None:
        for table in self._lookups:
            table.row_gradients = None

    @property
    def state(self) -> dict[str, Tensor]:
        parts = self.parts.items()
        return {f"{name}.{key}": held for name, part in parts for key, held in part.state.items()}

    def take_gradients(self) -> dict[str, Gradient]:
        """Remove the backward pass's gradients from the model, and return them by name."""
        gradients: dict[str, Gradient] = {}
        for name, part in self.parts.items():
            pieces, dense = self._row_gradients[name], part.weight.grad
            part.weight.grad = None
            if dense is not None and part.is_sparse:  # a table that is read by other means
                pieces.append(RowGradient.from_dense(dense))
            elif dense is not None:
                gradients[name] = dense.to_dense()
            if pieces:
                gradients[name] = RowGradient.joined(pieces, len(part.weight))
                pieces.clear()
        return gradients

    @torch.no_grad()
    def step(self, gradients: dict[str, Gradient], count: int, lr_scale: float = 1.0) -> None:
        """Take step number `count`, counted from 1."""
        pairs = [(self.parts[name], gradient) for name, gradient in gradients.items()]
        if self.clip_norm:
            _clip([_with_l2(*pair) for pair in pairs], self.clip_norm)
        groups: dict[tuple[str, float, float], list[tuple[_Part, Tensor]]] = {}
        for part, gradient in pairs:
            lr = decayed(part.lr, lr_scale) * _grown(part.growth, count / self.steps_per_epoch)
            decay = part.decay - part.l2 if self.clip_norm else part.decay
            if isinstance(gradient, RowGradient):
                l2, keep = (0.0, 1 - lr * decay) if part.rule == "adamw" else (decay, 1.0)
                rule = _ROW_RULES.get(part.rule, updates.ADAM)
                step = updates.Step(rule, lr, l2, keep, count, part.prior / self.rows)
                updates.update_rows(as_rows(part.weight), part.state["rows"], gradient, step)
            else:
                groups.setdefault((part.rule, lr, decay), []).append((part, gradient))
        for alike, members in groups.items():
            _dense_step(*alike, members)


def decayed(lr: float, scale: float) -> float:
    return max(lr * scale, min(lr, _LEAST_LR))


def _grown(growth: float, epochs: float) -> float:
    """Noisy data is learned within two epochs. Only data that goes on teaching gets long steps."""
    return 2 ** min(max(epochs - 0.75, 0), math.log2(growth))


def as_rows(table: Tensor) -> Tensor:
    """A table of any shape as the matrix that the row updates take."""
    return table.detach().view(len(table), -1)


def _part(weight: Tensor, settings: ResolvedOptimizer, is_table: bool, is_linear: bool) -> _Part:
    rule, lr, decay = settings.name, settings.lr, settings.weight_decay
    prior, growth = 0.0, 1.0
    if is_table:
        rule, lr, decay = settings.table_rule, settings.table_lr, settings.table_decay
        prior, growth = settings.table_prior, settings.table_lr_growth
    if is_linear:
        lr, decay, prior, growth = settings.linear_lr, settings.linear_decay, prior / 2, 1.0
    if is_table and settings.table_updates == "sparse":
        row_rule = _ROW_RULES.get(rule, updates.ADAM)
        width = updates.state_width(row_rule, as_rows(weight).shape[1], has_prior=prior > 0)
        state = {"rows": zeros(weight, len(weight), width)}
    else:
        names = {"sgd": [], "adagrad": ["squares"]}.get(rule, ["mean", "squares"])
        state = {name: torch.zeros_like(weight) for name in names}
    if rule == "adagrad":
        (squares,) = state.values()
        (squares[:, 0] if "rows" in state else squares).fill_(settings.initial_accumulator or 0)
    if "mean" in state:
        state["steps"] = torch.zeros((), device=weight.device)
    return _Part(weight, rule, lr, decay, state, prior, growth)


def _dense_step(rule: str, lr: float, decay: float, members: list[tuple[_Part, Tensor]]) -> None:
    if rule in ("adam", "adamw"):
        parts = [part for part, _ in members]
        means, squares, steps = (
            [part.state[key] for part in parts] for key in ("mean", "squares", "steps")
        )
        gradients = [gradient.contiguous() for _, gradient in members]
        adam(
            [part.weight for part in parts],
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            decoupled_weight_decay=rule == "adamw",
            amsgrad=False,
            beta1=updates.BETA1,
            beta2=updates.BETA2,
            lr=lr,
            weight_decay=decay,
            eps=updates.EPSILON,
            maximize=False,
        )
        return
    for part, gradient in members:
        gradient = gradient.add(part.weight, alpha=decay)
        if rule == "adagrad":
            gradient /= part.state["squares"].addcmul_(gradient, gradient).sqrt().add_(1e-10)
        part.weight.sub_(gradient, alpha=lr)


def _with_l2(part: _Part, gradient: Gradient) -> Tensor:
    """Add the penalty's gradient in place, since the published recipes clip it too."""
    if isinstance(gradient, Tensor):
        return gradient.add_(part.weight, alpha=part.l2) if part.l2 else gradient
    weights = as_rows(part.weight)[gradient.rows]
    if gradient.leader is not None:
        weights *= (gradient.leader == torch.arange(len(weights), device=weights.device))[:, None]
    return gradient.values.add_(weights, alpha=part.l2)


def _clip(gradients: Iterable[Tensor], most: float) -> None:
    scale = (most / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1.0)
    for gradient in gradients:
        gradient.mul_(scale)
