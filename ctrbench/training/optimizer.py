"""One optimizer for a whole model: row-sparse steps on its tables, dense ones on the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ctrbench.kernels import updates
from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import zeros
from ctrbench.layers.embedding import EmbeddingDict, LinearTerm
from ctrbench.training.settings import OptimizerSettings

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
    table: EmbeddingDict | None  # where updates are sparse

    @property
    def l2(self) -> float:
        return 0.0 if self.rule == "adamw" else self.decay


class Optimizer:
    """Takes resolved settings, and switches the model's tables to row gradients until `close`.

    It uses no class of `torch.optim`: they import torch's compiler, which takes as long as a
    small run.
    """

    def __init__(self, model: nn.Module, settings: OptimizerSettings) -> None:
        self.clip_norm = settings.clip_norm
        tables = {id(m.weight): m for m in model.modules() if isinstance(m, EmbeddingDict)}
        self.parts = {
            name: _part(weight, tables.get(id(weight)), settings)
            for name, weight in model.named_parameters()
            if weight.requires_grad
        }
        # Tables over the same fields look for a batch's distinct rows just once.
        finders: dict[bytes, Any] = {}
        for table in tables.values():
            layout = table.finder.starts.tobytes() + table.finder.sizes.tobytes()
            table.finder = finders.setdefault(layout, table.finder)
        for part in self.parts.values():
            if part.table is not None:
                part.table.row_gradients = []

    def close(self) -> None:
        for part in self.parts.values():
            if part.table is not None:
                part.table.row_gradients = None

    @property
    def state(self) -> dict[str, Tensor]:
        parts = self.parts.items()
        return {f"{name}.{key}": held for name, part in parts for key, held in part.state.items()}

    def take_gradients(self) -> dict[str, Gradient]:
        """Remove the backward pass's gradients from the model, and return them by name."""
        gradients: dict[str, Gradient] = {}
        for name, part in self.parts.items():
            pieces = list(part.table.row_gradients or []) if part.table else []
            if part.table and pieces:
                part.table.row_gradients = []
                gradients[name] = RowGradient.joined(pieces, len(part.weight))
            if (dense := part.weight.grad) is not None:
                if part.table:
                    raise TypeError(f"{name} was read directly; use optimizer.table_updates=dense")
                gradients[name], part.weight.grad = dense, None
        return gradients

    @torch.no_grad()
    def step(self, gradients: dict[str, Gradient], count: int, lr_scale: float = 1.0) -> None:
        """Take step number `count`, counted from 1."""
        pairs = [(self.parts[name], gradient) for name, gradient in gradients.items()]
        if self.clip_norm:
            _clip([_with_l2(*pair) for pair in pairs], self.clip_norm)
        groups: dict[tuple[str, float, float], list[tuple[_Part, Tensor]]] = {}
        for part, gradient in pairs:
            lr = decayed(part.lr, lr_scale)
            decay = part.decay - part.l2 if self.clip_norm else part.decay
            if isinstance(gradient, RowGradient):
                l2, keep = (0.0, 1 - lr * decay) if part.rule == "adamw" else (decay, 1.0)
                step = updates.Step(_ROW_RULES.get(part.rule, updates.ADAM), lr, l2, keep, count)
                updates.update_rows(part.weight, part.state["rows"], gradient, step)
            else:
                groups.setdefault((part.rule, lr, decay), []).append((part, gradient))
        for (rule, lr, decay), members in groups.items():
            _dense_step(rule, lr, decay, members)


def decayed(lr: float, scale: float) -> float:
    return max(lr * scale, min(lr, _LEAST_LR))


def _part(weight: Tensor, table: EmbeddingDict | None, settings: Any) -> _Part:
    rule, lr, decay = settings.name, settings.lr, settings.weight_decay
    if table is not None:
        rule, lr, decay = settings.table_rule, settings.table_lr, settings.table_decay
    if isinstance(table, LinearTerm):
        lr, decay = settings.linear_lr, settings.linear_decay
    if table is not None and settings.table_updates == "sparse":
        width = updates.state_width(_ROW_RULES.get(rule, updates.ADAM), weight.shape[1])
        state = {"rows": zeros(weight, len(weight), width)}
    else:
        names = {"sgd": [], "adagrad": ["squares"]}.get(rule, ["mean", "squares"])
        table, state = None, {name: torch.zeros_like(weight) for name in names}
    if rule == "adagrad":
        state["rows" if table else "squares"].fill_(settings.initial_accumulator)
    if "mean" in state:
        state["steps"] = torch.zeros((), device=weight.device)
    return _Part(weight, rule, lr, decay, state, table)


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
    weights = part.weight[gradient.rows]
    if gradient.leader is not None:
        weights *= (gradient.leader == torch.arange(len(weights), device=weights.device))[:, None]
    return gradient.values.add_(weights, alpha=part.l2)


def _clip(gradients: Iterable[Tensor], most: float) -> None:
    scale = (most / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1.0)
    for gradient in gradients:
        gradient.mul_(scale)
