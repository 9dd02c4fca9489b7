"""From raw chunks to encoded splits: gather the rows, split them, fit the encoder, encode."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ctrbench.config.schema import DataSettings
from ctrbench.data.cells import BadCell
from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.numbers import numbers, present, unreadable
from ctrbench.data.columns.roles import named_roles
from ctrbench.data.columns.targets import Targets
from ctrbench.data.columns.times import guess_format, seconds
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.prepare import leaks, splitting
from ctrbench.data.prepare.splitting import SPLITS, TEST, TRAIN, VALID
from ctrbench.data.prepare.storage import InMemory
from ctrbench.data.rows import Rows
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingRows
from ctrbench.errors import UserError


def build(
    settings: DataSettings,
    sources: dict[int, Iterable[Chunk]],
    held_out: list[int],
    storage: InMemory,
    parent: Encoder | None,
) -> tuple[Encoder, dict[str, np.ndarray], dict[str, Any]]:
    """The encoder, the arrays (`train.ids`, …) and facts about them.

    `sources` has the rows of each part that has its own; `held_out` parts are cut from TRAIN's.
    """
    targets = Targets(settings)
    chunks, per_row = _gather(settings, sources, targets, storage, check_names=parent is None)
    parts, labels = per_row.pop("parts"), per_row["labels"]
    shared = int(np.count_nonzero(parts == TRAIN))  # these come first
    if settings.time:
        parts[:shared] = splitting.by_time(_times(settings, chunks, shared), held_out)
    else:
        parts[:shared] = splitting.at_random(labels[:shared], held_out)

    facts = _identify(per_row.pop("keys"), per_row, parts)
    splitting.drop_negatives(parts, labels, settings.negative_rate)
    _check_splits(per_row, parts, settings, tested=TEST in (*sources, *held_out))

    trains, weights = parts == TRAIN, per_row.get("weights")
    training = TrainingRows(
        chunks, trains, labels[trains], None if weights is None else weights[trains]
    )
    encoder = Encoder(settings, negative=targets.negative).fit_rows(training, parent)

    for part, split in enumerate(SPLITS):
        for name, array in per_row.items():
            storage.append(f"{split}.{name}", own := array[parts == part], len(own))
    facts["shares"] = _encode(encoder, training, parts, storage)
    arrays = storage.arrays()
    train, valid = split_of(arrays, "train"), split_of(arrays, "valid")
    facts["findings"] += leaks.leaks(encoder.feature_dict, train, valid)
    facts["findings"] += leaks.cut_cells(encoder.fields)
    return encoder, arrays, facts


def split_of(arrays: dict[str, np.ndarray], split: str) -> Rows:
    values, weights, groups = (arrays.get(f"{split}.{n}") for n in ("values", "weights", "groups"))
    return Rows(arrays[f"{split}.ids"], values, arrays[f"{split}.labels"], weights, groups)


def _gather(
    settings: DataSettings,
    sources: dict[int, Iterable[Chunk]],
    targets: Targets,
    storage: InMemory,
    check_names: bool,
) -> tuple[list[Chunk], dict[str, np.ndarray]]:
    """The parked chunks, and the few numbers per row that stay in memory."""
    label = settings.label or "label"
    chunks: list[Chunk] = []
    per_row = defaultdict(list)
    with _progress("Reading") as progress:
        for part, source in sorted(sources.items()):
            for chunk in source:
                chunk = chunk.without_blank_rows(label)
                if check_names and not chunks and not chunk.sparse:  # before the long read
                    named_roles(settings, chunk.columns, chunk.origin)
                found = targets(chunk) | {"keys": leaks.row_keys(chunk, label)}
                for name, array in (found | {"parts": np.full(chunk.rows, part, np.uint8)}).items():
                    per_row[name].append(array)
                chunks.append(storage.park(chunk))
                progress.update(chunk.rows)
    pa.default_memory_pool().release_unused()
    return chunks, {name: np.concatenate(per_row.pop(name)) for name in list(per_row)}


def _times(settings: DataSettings, chunks: list[Chunk], rows: int) -> np.ndarray:
    """Something to order the first `rows` rows by: their times, or plain numbers such as days."""
    column, missing = settings.time or "", settings.missing
    chunks = chunks[: np.searchsorted(np.cumsum([chunk.rows for chunk in chunks]), rows) + 1]
    sample = TrainingRows(chunks).sample
    time_format = settings.time_format
    if not time_format and unreadable(present(sample[column], missing).drop_null()).any():
        time_format = sample.read(column, lambda array: guess_format(array, missing))

    def read(array: pa.Array) -> np.ndarray:
        if time_format:
            times = seconds(array, time_format, missing)
        else:
            times = numbers(array, settings.decimal, missing)
        if (absent := np.isnan(times)).any():
            raise BadCell(absent.argmax(), "has no time, which data.time needs in every row")
        return times

    return np.concatenate(list(threaded_map(lambda chunk: chunk.read(column, read), chunks)))


def _identify(keys: np.ndarray, per_row: dict[str, np.ndarray], parts: np.ndarray) -> dict:
    """What depends on the raw rows and their split, and on no setting of the encoding."""
    keys += per_row["labels"]
    test = hashlib.sha256(keys[parts == TEST].data)
    if "weights" in per_row and ((weights := per_row["weights"][parts == TEST]) != 1).any():
        test.update(weights.data)
    whole = hashlib.sha256(keys.data)
    whole.update(parts.data)
    return {
        "fingerprint": whole.hexdigest()[:32],
        "test_fingerprint": test.hexdigest()[:32],
        "findings": leaks.shared_rows(keys, parts),
    }


def _check_splits(
    per_row: dict[str, np.ndarray], parts: np.ndarray, settings: DataSettings, tested: bool
) -> None:
    counted = per_row["weights"] > 0 if "weights" in per_row else True
    for part, title in ((TRAIN, "training"), (VALID, "validation")):
        labels = per_row["labels"][(parts == part) & counted]
        if (clicks := np.count_nonzero(labels)) in (0, len(labels)):
            fix = "use more rows, or give validation rows of both kinds in data.valid_path"
            if part == TRAIN:
                sampled = ", data.negative_rate" if settings.negative_rate < 1 else ""
                fix = f"check data.label{sampled} and data.positive, or use more rows"
            raise UserError(
                f"the {title} split has only one class ({clicks:,} clicks in {len(labels):,} "
                f"rows); {fix}"
            )
    if tested and not ((parts == TEST) & counted).any():
        weighted = " with a weight above 0" if settings.weight else ""
        raise UserError(f"the test split has no row{weighted}; use more rows, or data.test_path")


def _encode(
    encoder: Encoder, training: TrainingRows, parts: np.ndarray, storage: InMemory
) -> dict[str, dict[str, float]]:
    """Write `ids` and `values`. Gives each field's share of missing cells and unseen test rows."""
    sizes, start = np.bincount(parts, minlength=len(SPLITS)).tolist(), 0
    missing, unseen = np.zeros((2, len(encoder.fields)))
    with _progress("Encoding", len(parts)) as progress:
        for rows in threaded_map(encoder.encode_training, training.chunks):
            own = parts[start : (start := start + len(rows))]
            for part, split in enumerate(SPLITS):
                chosen = Rows(rows.ids, rows.values)[np.flatnonzero(own == part)]
                for name, array in chosen.parts().items():
                    storage.append(f"{split}.{name}", array, sizes[part])
            missing += [np.count_nonzero(field) for field in rows.missing.T]
            unseen += [np.count_nonzero(field) for field in rows.unseen.T & (own == TEST)]
            progress.update(len(rows))
    return {
        field.name: {
            "missing": missing[at] / len(parts),
            "unseen": unseen[at] / max(sizes[TEST], 1),
        }
        for at, field in enumerate(encoder.fields)
    }


def _progress(title: str, total: int | None = None) -> tqdm:
    return tqdm(desc=title, total=total, unit=" rows", unit_scale=True, leave=False, disable=None)
