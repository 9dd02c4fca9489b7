"""The one way from raw rows to a model's input, for training and for scoring alike."""

import json
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from safetensors import SafetensorError

from ctrbench.config.schema import DataSettings, Encoding, Parsing, ResolvedData
from ctrbench.data.chunks import Chunk, frame_chunks
from ctrbench.data.columns.roles import settle_roles, without_new_columns
from ctrbench.data.encode import cross, multi, numeric, statistic, timestamp  # noqa: F401
from ctrbench.data.encode.field import FIELD_TYPES, Field
from ctrbench.data.rows import Rows
from ctrbench.data.settings import inherit, least_count, resolve
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingChunk, TrainingRows
from ctrbench.errors import UserError
from ctrbench.features import Feature
from ctrbench.files import atomic, write_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
_DAMAGE = (OSError, ValueError, LookupError, TypeError, pa.ArrowException, SafetensorError)


class Encoder:
    """Learns roles, vocabularies and quantiles from training rows, then turns rows into ids.

    Options are those of `DataSettings`: `Encoder(label="click", numeric=["price"]).fit(frame)`.
    """

    settings: ResolvedData  # once it is fitted: the given ones, with every role and size filled in

    def __init__(self, settings: DataSettings | None = None, **options: Any) -> None:
        self._given = (settings or DataSettings()).replace(**options)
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
        return list(dict.fromkeys(column for field in self.fields for column in field.columns))

    def fit(self, frame: "pd.DataFrame") -> Self:
        return self.fit_rows(TrainingRows(list(frame_chunks(frame))))

    def fit_rows(self, rows: TrainingRows, parent: "Encoder | None" = None) -> Self:
        """With a `parent`, its tokens keep their ids and new ones are appended to their field."""
        if not len(rows):
            raise UserError("there are no training rows to learn from")
        if parent is None:
            settings, self.dropped = settle_roles(resolve(self._given, len(rows)), rows)
            kinds = FIELD_TYPES.values()
            fields = [field for kind in kinds for field in kind.requested(settings, rows.names)]
            places = {column: place for place, column in enumerate(rows.names)}
            fields = _fitted(sorted(fields, key=lambda field: places[field.column]), rows)
            least = least_count(np.concatenate([f.token_counts() for f in fields]), len(fields))
            if self._given.min_count is None and least > settings.min_count:
                settings = settings.replace(min_count=least)
                for field in fields:
                    field.settings = settings
                    field.drop_tokens(below=least)
            derived = [new for kind in kinds for new in kind.derived(fields, rows)]
            if taken := {field.name for field in fields} & {field.name for field in derived}:
                raise UserError(
                    f"the column {min(taken)!r} has the name of a field that data.statistics or "
                    "data.crosses adds; rename it, or list it in data.ignore"
                )
            fields += _fitted(derived, rows)
        else:
            settings = resolve(inherit(self._given, parent.settings), len(rows))
            settings, self.dropped = without_new_columns(settings, rows)
            copies = (
                replace(f, settings=settings, state=deepcopy(f.state), arrays=dict(f.arrays))
                for f in parent.fields
            )
            fields = _fitted(list(copies), rows)
        self.settings, self._fields = settings, fields
        return self

    def transform(self, frame: "pd.DataFrame") -> tuple[np.ndarray, np.ndarray | None]:
        """`ids` and `values`, as models take them."""
        rows = self.encode_all(list(frame_chunks(frame)))
        return rows.ids, rows.values

    def encode(self, chunk: Chunk) -> Rows:
        return Rows.side_by_side([field.encode(chunk) for field in self.fields])

    def encode_all(self, chunks: list[Chunk]) -> Rows:
        if len(chunks) == 1:
            return self.encode(chunks[0])
        return Rows.stacked(list(threaded_map(self.encode, chunks)))

    def encode_training(self, rows: TrainingChunk) -> Rows:
        return Rows.side_by_side([field.encode_training(rows) for field in self.fields])

    def with_room(self, chunks: Iterable[Chunk]) -> Self:
        """A copy whose fields have enough id columns for these rows too."""
        roomy = copy(self)
        for chunk in chunks:
            roomy._fields = [field.with_room(chunk) for field in roomy.fields]
        return roomy

    def with_fields(self, fields: list[Field]) -> Self:
        """A copy with these fields, which may come from other encoders and keep their settings."""
        other = copy(self)
        other._fields = fields
        other.dropped = {c: why for c, why in self.dropped.items() if c not in other.columns}
        return other

    def read_with(self, options: Mapping[str, Any]) -> None:
        """Take other reading settings, for a file that is written otherwise than in training."""
        self.settings = self.settings.replace(**options)
        for field in self.fields:
            field.read_with({key: getattr(self.settings, key) for key in options})

    def describe(self) -> dict[str, Any]:
        """All but the vocabularies and arrays, as plain values."""
        return {
            "format": FORMAT,
            "settings": self.settings.replace(path=None, valid_path=None, test_path=None).plain(),
            "dropped": self.dropped,
            "fields": [
                field.describe() | ({"settings": own} if (own := self._own_settings(field)) else {})
                for field in self.fields
            ],
        }

    def _own_settings(self, field: Field) -> dict[str, Any]:
        """Those in which an ensemble's field differs from the encoder."""
        keys = (*Encoding.model_fields, *Parsing.model_fields)
        own = {key: getattr(field.settings, key) for key in keys}
        return {key: value for key, value in own.items() if value != getattr(self.settings, key)}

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
        arrays = {f"{at}/{n}": a for at, f in enumerate(self.fields) for n, a in f.arrays.items()}
        if arrays:
            with atomic(folder / "arrays.safetensors") as draft:
                draft.write_bytes(safetensors.numpy.save(arrays))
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
            encoder = cls(settings := ResolvedData(**saved["settings"]))
            encoder.settings, encoder.dropped = settings, saved["dropped"]
            file = pa.ipc.open_file(pa.memory_map(str(folder / "vocabularies.arrow")))
            encoder._fields = [
                FIELD_TYPES[f["type"]](
                    f["name"],
                    f["column"],
                    settings.replace(**f["settings"]) if "settings" in f else settings,
                    f["state"],
                    file.get_batch(at)[0],
                )
                for at, f in enumerate(saved["fields"])
            ]
            if (stored := folder / "arrays.safetensors").exists():
                for key, array in safetensors.numpy.load_file(stored).items():
                    at, _, name = key.partition("/")
                    encoder._fields[int(at)].arrays[name] = array
            if encoder.feature_dict != json.loads((folder / "feature_dict.json").read_bytes()):
                raise ValueError("feature_dict.json does not match the vocabularies")
        except UserError:
            raise
        except _DAMAGE as error:
            raise UserError(f"the encoder in {folder} is missing or damaged ({error})") from None
        return encoder


def _fitted(fields: list[Field], rows: TrainingRows) -> list[Field]:
    list(threaded_map(lambda field: field.fit(rows), fields, ahead=len(fields)))
    return fields
