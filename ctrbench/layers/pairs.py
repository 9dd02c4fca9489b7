"""A factorization machine's pairs."""

from torch import Tensor


def pair_sum(embeddings: Tensor) -> Tensor:
    """Σ_{i<j} ⟨e_i, e_j⟩ for embeddings (B, F, K), in time linear in F."""
    return (embeddings.sum(1).square().sum(1) - embeddings.square().sum((1, 2))) / 2
