"""What a model does, found by running a small copy of it. Its name plays no part."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.kernels import torch_state
from ctrbench.kernels.runtime import torch_operations
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.models.build import build_model, shift_bias

_ROWS = 3
_LOOKUPS = (EmbeddingDict, nn.Embedding, nn.EmbeddingBag)


@dataclass(frozen=True)
class Behaviour:
    fields: int
    tables: frozenset[str]  # the parameters that have a row for each feature
    linear_tables: frozenset[str]  # those whose numbers are simply added to the logit
    row_tables: frozenset[str]  # those whose gradient covers just the rows that were read
    has_network: bool  # whether it has other parameters, besides single numbers such as a bias
    # How many others each number of a table is multiplied with on its way straight to the logit:
    # 1 in FFM, F − 1 in FM, and 0 where every product passes through a layer first.
    partners: float
    floats_per_row: int  # in the outputs of all its layers
    has_bias: bool  # whether its `bias` shifts every logit alike
    is_fused: bool  # whether its own `backpropagate` does both passes of a step on a CPU


def probe(settings: Mapping[str, Any], features: FeatureDict, has_values: bool) -> Behaviour:
    """Also refuses a model that does not return one logit for each row."""
    with torch_state.borrowed(), torch.enable_grad(), torch_operations():
        features = shrunk(features)
        model = build_model(settings, features).eval()
        larger = {name: f | {"vocab_size": f["vocab_size"] + 1} for name, f in features.items()}
        tables = _tables_and_zeroed_layers(model, build_model(settings, larger))
        batch = _batch(features, has_values)
        with _outputs(model) as outputs:
            at_zero = _logits(model, tables, 0, batch)
        small = 0.05 / len(features)  # keeps the logit short of any clamp
        up, down = (_slopes(model, tables, number, batch) for number in (small, -small))
        shift_bias(model, 1)
        shifts = _logits(model, tables, 0, batch) - at_zero
    if (at_zero == 0.5).all():
        raise UserError(
            f"model {settings['name']} returns probabilities; leave out its last sigmoid, since "
            "the loss takes logits"
        )
    # The slope of a product changes sign with its other factor. That of a linear term does not.
    products = {name: (up[name] - down[name]).abs() / (2 * small) for name in tables}
    in_pairs = torch.cat([torch.zeros(0), *(each[each > 0.01] for each in products.values())])
    return Behaviour(
        fields=len(features),
        tables=frozenset(tables),
        linear_tables=frozenset(n for n in tables if up[n].any() and products[n].max() <= 0.01),
        row_tables=frozenset(
            f"{n}.weight" for n, m in model.named_modules() if isinstance(m, EmbeddingDict)
        ),
        has_network=any(p.numel() > 1 for n, p in model.named_parameters() if n not in tables),
        partners=round(float(in_pairs.mean()), 2) if len(in_pairs) else 0.0,
        floats_per_row=sum(outputs) // _ROWS,
        has_bias=bool(((shifts - 1).abs() < 1e-3).all()),
        # An inherited one would train the base class's function, not the model's.
        is_fused="backpropagate" in vars(type(model)),
    )


def has_matrix_products(settings: Mapping[str, Any], features: FeatureDict) -> bool:
    """Whether it has an operation that a lower precision applies to."""
    with torch_state.borrowed(), torch.no_grad(), torch_operations():
        model = build_model(settings, features).eval()
        with torch.autocast("cpu", torch.bfloat16), _Types() as seen:
            model(*_batch(features, has_values=True))
    return torch.bfloat16 in seen.types


class _Types(TorchFunctionMode):
    """Notes the types of the tensors that torch's functions return."""

    types: frozenset[torch.dtype] = frozenset()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(result := func(*args, **(kwargs or {})), Tensor):
            self.types |= {result.dtype}
        return result


def shrunk(features: FeatureDict) -> FeatureDict:
    return {name: f | {"vocab_size": min(f["vocab_size"], 4)} for name, f in features.items()}


@torch.no_grad()
def _tables_and_zeroed_layers(model: nn.Module, larger: nn.Module) -> dict[str, Tensor]:
    """Tables grow with the vocabularies. Other weights that start at random are set to zero."""
    lookups = {id(module.weight) for module in model.modules() if isinstance(module, _LOOKUPS)}
    tables: dict[str, Tensor] = {}
    twins = dict(larger.named_parameters())
    for name, weight in model.named_parameters():
        twin = twins.get(name, weight)
        grows = twin.shape[:1] != weight.shape[:1] and twin.shape[1:] == weight.shape[1:]
        if grows or id(weight) in lookups:
            tables[name] = weight.requires_grad_()
        elif not torch.equal(weight, twin):
            weight.zero_()
    return tables


def _batch(features: FeatureDict, has_values: bool) -> tuple[Tensor, Tensor | None]:
    """Equal rows, in which each field stands for exactly one row of a table."""
    widths = torch.tensor([feature.get("tokens", 1) for feature in features.values()])
    last_ids = torch.tensor([feature["vocab_size"] - 1 for feature in features.values()])
    ids, values = (x.repeat_interleave(widths).repeat(_ROWS, 1) for x in (last_ids, 1 / widths))
    return ids.int(), values if has_values else None


def _logits(model: nn.Module, tables: dict[str, Tensor], number: float, batch: tuple) -> Tensor:
    """With every number in the tables set to `number`."""
    for table in tables.values():
        table.data.fill_(number)
    return model(*(part if part is None else part.clone() for part in batch))


def _slopes(
    model: nn.Module, tables: dict[str, Tensor], number: float, batch: tuple
) -> dict[str, Tensor]:
    logit = _logits(model, tables, number, batch).mean()
    if not logit.requires_grad:
        raise UserError("the model's output has no gradient; remove any detach() or no_grad()")
    model.zero_grad()
    logit.backward()
    return {
        name: torch.zeros_like(table) if table.grad is None else table.grad.to_dense().nan_to_num()
        for name, table in tables.items()
    }


@contextmanager
def _outputs(model: nn.Module) -> Iterator[list[int]]:
    """The sizes of what the model's innermost layers return inside the block."""
    sizes: list[int] = []

    def note(module: nn.Module, inputs: object, output: object) -> None:
        sizes.append(output.numel() if isinstance(output, Tensor) else 0)

    hooks = [m.register_forward_hook(note) for m in model.modules() if not list(m.children())]
    yield sizes
    for hook in hooks:
        hook.remove()


@contextmanager
def user_code(model: str) -> Iterator[None]:
    """A fault in a user's class gets one message, with the line of their code."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        libraries = [Path(torch.__file__).parent, Path(__file__).parents[1]]
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, libraries))]
        place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(f"model {model} fails{place}: {cause}") from error
