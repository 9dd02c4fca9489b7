"""The compressed interaction network of xDeepFM.

B rows, m fields, D = embed_dim, N = B·D positions, H maps into a layer and O out of it.
Positions do not interact, so they are treated as rows: x is (N, m).

Without an activation a layer is linear in its input maps, and the last ones are only ever read
through the output weights. Folding those weights back through them gives the same function of the
same parameters, without computing their maps. docs/models.md derives it.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ctrbench.errors import require, require_one_of
from ctrbench.kernels.outer import outer_linear
from ctrbench.layers.mlp import ACTIVATIONS


class CINLayer(nn.Module):
    """Xᵏ[o] = Σ_{i,h} weight[o, i, h]·X⁰[i]·Xᵏ⁻¹[h] + bias[o], at each position."""

    def __init__(self, fields: int, maps_in: int, maps_out: int, bias: bool) -> None:
        super().__init__()
        bound = (fields * maps_in) ** -0.5
        self.weight = nn.Parameter(torch.empty(maps_out, fields, maps_in).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(maps_out)) if bias else None

    def forward(self, x: Tensor, maps: Tensor) -> Tensor:
        if maps is x:
            out = outer_linear(_onto_distinct_products(self.weight), x)
        else:
            out = outer_linear(self.weight.flatten(1), x, maps)
        return out if self.bias is None else out.add_(self.bias)


class CompressedInteractionNet(nn.Module):
    """Maps embeddings (B, m, D) to (B, output_dim).

    Each layer's maps are summed over D, and one linear unit reads all the sums. With `split_half`,
    every layer but the last passes its first half on, and only its second half is summed.
    """

    def __init__(
        self,
        num_fields: int,
        H_size_list: Sequence[int],
        output_dim: int = 1,
        activation: str = "identity",
        split_half: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        sizes = list(H_size_list)
        require(min(sizes, default=0) >= 1, "model.H_size_list", sizes, "widths of 1 or more")
        require_one_of(ACTIVATIONS, "model.cin_activation", activation)
        even = not split_half or all(size % 2 == 0 for size in sizes[:-1])
        require(even, "model.H_size_list", sizes, "even widths with model.cin_split_half")
        self.activation = ACTIVATIONS[activation]()
        # A layer passes on its first `onward` maps, and its last `summed` ones reach the output.
        halves = [size // 2 if split_half else size for size in sizes[:-1]]
        self.onward, self.summed = [*halves, 0], [*halves, sizes[-1]]
        self.layers = nn.ModuleList(
            CINLayer(num_fields, maps_in, maps_out, bias)
            for maps_in, maps_out in zip([num_fields, *halves], sizes, strict=True)
        )
        self.output = nn.Linear(sum(self.summed), output_dim)
        # Folding the last but one layer too trades its (m·H → O) product for a (m(m+1)/2 → H) one.
        pays = len(sizes) == 2 and num_fields < sizes[0]
        pays |= len(sizes) > 2 and num_fields + 1 < 2 * sizes[-2]
        self.folded = 0 if activation != "identity" else 2 if pays else 1

    def forward(self, embeddings: Tensor) -> Tensor:
        positions = (-1, embeddings.shape[2])  # (N, …) → (B, D, …)
        x = maps = embeddings.transpose(1, 2).flatten(0, 1).contiguous()
        readouts = self.output.weight.split(self.summed, 1)
        out: Tensor = self.output.bias
        for k in range(len(self.layers) - self.folded):
            maps = self.activation(self.layers[k](x, maps))
            sums = maps.unflatten(0, positions).sum(1)
            out = out + linear(sums[:, -self.summed[k] :], readouts[k])
            if 0 < self.onward[k] < maps.shape[1]:
                maps = maps[:, : self.onward[k]]
        if not self.folded:
            return out
        shares = [self._folded_share(x, maps, u) for u in zip(*readouts, strict=True)]
        return out + torch.stack(shares, 1).unflatten(0, positions).sum(1)

    def _folded_share(self, x: Tensor, maps: Tensor, readouts: tuple[Tensor, ...]) -> Tensor:
        """What the folded layers add to one output at each position, given the maps they read."""
        last, u = cast(CINLayer, self.layers[-1]), readouts[-1]
        a = _read_through(u, last.weight).T
        share = 0 if last.bias is None else u @ last.bias
        if self.folded == 1:
            return share + _row_dots(maps, linear(x, a))

        # The layer before is read through a·x + u, with zeros for the halves that go elsewhere.
        before, u = cast(CINLayer, self.layers[-2]), readouts[-2]
        a = pad(a, (0, 0, 0, len(before.weight) - len(a)))
        u = pad(u, (len(before.weight) - len(u), 0))
        q = _onto_distinct_products(_read_through(a.T, before.weight).permute(2, 1, 0))
        through = outer_linear(q, x).addmm(x, _read_through(u, before.weight))
        if before.bias is not None:
            share = share + x @ (before.bias @ a) + before.bias @ u
        return share + _row_dots(maps, through)


def _read_through(readout: Tensor, weight: Tensor) -> Tensor:
    """Σ_o readout[…, o]·weight[o, i, h]. `einsum` would first copy the weight."""
    return (readout @ weight.flatten(1)).unflatten(-1, weight.shape[1:])


def _onto_distinct_products(weight: Tensor) -> Tensor:
    """Weights (O, m, m) on all x_i·x_j as weights on those with i ≤ j: about half as many."""
    m = weight.shape[1]
    i, j = torch.triu_indices(m, m, device=weight.device)
    flat = weight.flatten(1)
    return flat.index_select(1, i * m + j) + flat.index_select(1, j * m + i) * (i != j)


def _row_dots(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1)
