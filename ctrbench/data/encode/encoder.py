"""The one way from raw rows to a model's input, for training and for scoring alike."""

import json
from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ctrbench.data.chunks import Chunk, TrainingRows, frame_chunks
from ctrbench.data.columns.roles import settle_roles
from ctrbench.data.encode.categorical import Field, TimeField
from ctrbench.data.encode.multi import MultiField
from ctrbench.data.encode.numeric import (
    BucketField,
    InterpolatedField,
    LinearField,
    LogSquaredField,
)
from ctrbench.data.growth import inherit
from ctrbench.data.schema import DataSettings
from ctrbench.data.settings import follow_size
from ctrbench.data.threads import in_parallel
from ctrbench.errors import UserError
from ctrbench.features import Feature
from ctrbench.files import atomic, write_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_FIELD_TYPES: dict[str, type[Field]] = {
    "categorical": Field,
    "multi": MultiField,
    "timestamp": TimeField,
    "interpolated": InterpolatedField,
    "buckets": BucketField,
    "log_squared": LogSquaredField,
    "linear": LinearField,
}


class EncodedRows(NamedTuple):
    ids: np.ndarray  # (rows, tokens) int32
    values: np.ndarray | None  # (rows, tokens) float32
    unseen: dict[str, np.ndarray]  # per field, which rows have a value without a token
    missing: dict[str, np.ndarray]


class Encoder:
    """Learns roles, vocabularies and quantiles from training rows, then turns rows into ids.

    Options are those of `DataSettings`: `Encoder(label="click", numeric=["price"]).fit(frame)`.
    """

    def __init__(self, settings: DataSettings | None = None, **options: Any) -> None:
        self._given = replace(settings or DataSettings(), **options)
        self._given.check_encoding()
        self.settings = self._given  # after fitting, with every role and size filled in
        self.dropped: dict[str, str] = {}  # the columns that inference left out, and why
        self._fields: list[Field] = []

    @property
    def fields(self) -> list[Field]:
        if not self._fields:
            raise UserError("this Encoder has seen no rows yet; call fit(frame) first")
        return self._fields

    @property
    def feature_dict(self) -> dict[str, Feature]:
        return {field.name: field.feature for field in self.fields}

    @property
    def columns(self) -> list[str]:
        """The raw columns that `transform` needs."""
        return list(dict.fromkeys(field.column for field in self.fields))

    def fit(self, frame: "pd.DataFrame") -> Self:
        chunks = list(frame_chunks(frame))
        return self.fit_rows(TrainingRows(chunks, [np.ones(c.rows, bool) for c in chunks]))

    def fit_rows(self, rows: TrainingRows, grow: "Encoder | None" = None) -> Self:
        """With `grow`, its tokens keep their ids and new ones are appended to their field."""
        if not len(rows):
            raise UserError("there are no training rows to learn from")
        if grow is None:
            settings, self.dropped = settle_roles(follow_size(self._given, len(rows)), rows)
            fields = _new_fields(settings, rows.names)
        else:
            settings = follow_size(inherit(self._given, grow.settings), len(rows))
            fields = [replace(f, settings=settings, state=deepcopy(f.state)) for f in grow.fields]
        for _ in in_parallel(lambda field: field.fit(rows), fields, ahead=len(fields)):
            pass
        self.settings, self._fields = settings, fields
        return self

    def transform(self, frame: "pd.DataFrame") -> tuple[np.ndarray, np.ndarray | None]:
        """`ids` and `values`, as models take them."""
        chunks = list(frame_chunks(frame))
        parts = list((in_parallel if len(chunks) > 1 else map)(self.encode, chunks))
        ids = np.concatenate([part.ids for part in parts])
        if all(part.values is None for part in parts):
            return ids, None
        values = [np.ones(p.ids.shape, np.float32) if p.values is None else p.values for p in parts]
        return ids, np.concatenate(values)

    def with_room(self, chunks: Iterable[Chunk]) -> Self:
        """A copy whose multi-valued fields have enough token columns for these rows too."""
        roomy = copy(self)
        if any(isinstance(field, MultiField) for field in self.fields):
            for chunk in chunks:
                roomy._fields = [
                    f.with_room(chunk) if isinstance(f, MultiField) else f for f in roomy.fields
                ]
        return roomy

    def encode(self, chunk: Chunk) -> EncodedRows:
        parts = {field.name: chunk.read(field.column, field.encode) for field in self.fields}
        values = None
        if any(part.values is not None for part in parts.values()):
            blocks = [np.ones_like(p.ids) if p.values is None else p.values for p in parts.values()]
            values = _by_row(blocks, np.float32)
        return EncodedRows(
            _by_row([part.ids for part in parts.values()], np.int32),
            values,
            {name: part.unseen for name, part in parts.items()},
            {name: part.missing for name, part in parts.items()},
        )

    def describe(self) -> dict[str, Any]:
        """All but the vocabularies, as plain values."""
        names = {field_type: name for name, field_type in _FIELD_TYPES.items()}
        return {
            "format": FORMAT,
            "settings": asdict(replace(self.settings, path=None, valid_path=None, test_path=None)),
            "dropped": self.dropped,
            "fields": [
                {"type": names[type(f)], "name": f.name, "column": f.column, "state": f.state}
                for f in self.fields
            ],
        }

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        schema = pa.schema({"token": pa.string()})
        with (
            atomic(folder / "vocabularies.arrow") as draft,
            pa.ipc.new_file(str(draft), schema) as file,
        ):
            for field in self.fields:  # one batch each
                file.write(pa.record_batch([field.vocabulary or pa.nulls(0, pa.string())], schema))
        write_json(folder / "encoder.json", self.describe())
        write_json(folder / "feature_dict.json", self.feature_dict)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Vocabularies are mapped, and read only when rows are first encoded."""
        folder = Path(folder)
        try:
            saved = json.loads((folder / "encoder.json").read_bytes())
            if saved["format"] > FORMAT:
                raise UserError(f"{folder} was written by a newer ctrbench; upgrade to open it")
            encoder = cls(DataSettings(**saved["settings"]))
            encoder.dropped = saved["dropped"]
            file = pa.ipc.open_file(pa.memory_map(str(folder / "vocabularies.arrow")))
            encoder._fields = [
                _FIELD_TYPES[f["type"]](
                    f["name"], f["column"], encoder.settings, f["state"], file.get_batch(at)[0]
                )
                for at, f in enumerate(saved["fields"])
            ]
            if encoder.feature_dict != json.loads((folder / "feature_dict.json").read_bytes()):
                raise ValueError("feature_dict.json does not match the vocabularies")
        except UserError:
            raise
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise UserError(f"the encoder in {folder} is missing or damaged ({error})") from None
        return encoder


def _new_fields(settings: DataSettings, columns: list[str]) -> list[Field]:
    """In the order of the file's columns."""
    number_field = _FIELD_TYPES[settings.numeric_encoding or ""]
    fields: list[Field] = []
    for column in columns:
        if column in settings.categorical:
            fields.append(Field(column, column, settings))
        elif column in settings.multi:
            fields.append(MultiField(column, column, settings))
        elif column in settings.numeric or column in settings.integer:
            state = {"integer": column in settings.integer}
            fields.append(number_field(column, column, settings, state))
        elif column in settings.timestamp:
            for part in dict.fromkeys(settings.time_parts):
                name = f"{column}_{part}"
                while name in columns:
                    name += "_"
                fields.append(TimeField(name, column, settings, {"part": part}))
    return fields


def _by_row(blocks: list[np.ndarray], dtype: type[np.generic]) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate(blocks, dtype=dtype, casting="same_kind").T)
