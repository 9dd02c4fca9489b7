"""The constructor arguments that several models share, each with its line in docs/settings.md."""

from collections.abc import Sequence
from typing import Annotated

EmbedDim = Annotated[int, "The length of a feature's vector; in FFM, of each of its vectors"]
HiddenDims = Annotated[Sequence[int], "The widths of the DNN's hidden layers"]
Dropout = Annotated[float, "The share of the DNN's units dropped in training"]
BatchNorm = Annotated[bool, "Batch normalisation in the DNN's hidden layers"]
InitStd = Annotated[float, "The standard deviation of the first embeddings"]
