"""`feature_dict`: all that a model knows about the data.

A row reaches a model as `ids` and optional `values`, both rows × id columns. Each field owns
`tokens` adjacent columns, in the order of `feature_dict`, and stands for the sum of their ids'
vectors, each times its value (1 without `values`).
Padding has value 0. Ids are local to their field.
"""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

UNKNOWN = 0
"""The id, in every field, of a value that was rare or absent in the training rows."""


class Feature(TypedDict):
    kind: str
    vocab_size: int
    tokens: NotRequired[int]  # 1 unless given


FeatureDict = Mapping[str, Feature]
