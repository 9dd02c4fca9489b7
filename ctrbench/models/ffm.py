"""Field-aware factorization machine (Juan et al., RecSys 2016)."""

from torch import Tensor

from ctrbench.features import FeatureDict
from ctrbench.layers.field_pairs import FieldAwarePairs
from ctrbench.models.arguments import EmbedDim, InitStd
from ctrbench.models.lr import LR


class FFM(LR):
    """LR + field-aware pairs.

    Unlike libffm, it has a linear term and a bias, pools a field's tokens and does not pair them
    with each other, and does not normalise rows.
    """

    def __init__(
        self, feature_dict: FeatureDict, embed_dim: EmbedDim, init_std: InitStd = 0.01
    ) -> None:
        super().__init__(feature_dict)
        self.pairs = FieldAwarePairs(feature_dict, embed_dim, init_std)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return super().forward(ids, values) + self.pairs(ids, values)

    def backpropagate(
        self, ids: Tensor, values: Tensor | None, labels: Tensor, weights: Tensor
    ) -> Tensor:
        """Leave the gradients of Σ weights·logloss, as autograd would, and return the logits."""
        linear = super().forward(ids, values)
        logits, slopes = self.pairs.backpropagate(ids, values, linear, labels, weights)
        (linear @ slopes).backward()  # handing `slopes` to `backward` would import sympy
        return logits
