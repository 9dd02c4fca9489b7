"""From raw chunks to encoded splits: gather the rows, split them, fit the encoder, encode."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ctrbench.config.schema import DataSettings
from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.roles import named_roles
from ctrbench.data.columns.targets import Targets
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.prepare import leaks, splitting
from ctrbench.data.prepare.copies import find_copies
from ctrbench.data.prepare.event_time import event_times, time_columns
from ctrbench.data.prepare.folds import training_blocks
from ctrbench.data.prepare.holdout import Holdout
from ctrbench.data.prepare.row_keys import RowKeys, chunk_keys, keyed_columns
from ctrbench.data.prepare.splitting import SPLITS, TEST, TRAIN, VALID
from ctrbench.data.prepare.storage import InMemory
from ctrbench.data.prepare.trained_rows import TrainedRows
from ctrbench.data.rows import Rows
from ctrbench.data.threads import threaded_map
from ctrbench.data.training_rows import TrainingRows
from ctrbench.errors import UserError

_UNKNOWN_ROWS = (
    "the parent run is from ctrbench 0.1 and its files have changed or gone, so it is unknown "
    "which rows it trained on; if held-out rows are among them, the scores are too good"
)


class Parent(NamedTuple):
    """What a warm start needs to know of the earlier run's data."""

    encoder: Encoder
    trained_rows: TrainedRows | None  # None where they are not on record


class Built(NamedTuple):
    encoder: Encoder
    arrays: dict[str, np.ndarray]  # `train.ids`, …
    facts: dict[str, Any]
    trained_rows: TrainedRows


def build(
    settings: DataSettings,
    sources: dict[int, Iterable[Chunk]],
    wanted: list[int],
    storage: InMemory,
    parent: Parent | None,
    all_rows: bool = False,
) -> Built:
    """`sources` has the rows of each part that has its own; `wanted` parts are cut from TRAIN's."""
    targets = Targets(settings)
    chunks, per_row = _gather(settings, sources, targets, storage, check_names=parent is None)
    keys = RowKeys(chunks, settings.label or "label", per_row.pop("keys"))
    labels, weights = per_row["labels"], per_row.get("weights")
    record = parent.trained_rows if parent else None
    holdout = _held_out(settings, keys, labels, per_row.pop("parts"), wanted, record)
    facts = _fingerprints(keys.whole + labels, weights, holdout.parts)
    if all_rows:
        holdout.train_on_all()
    parts, is_training = holdout.parts, holdout.parts == TRAIN
    facts["split"] = holdout.describe() | ({"method": "none", "own_files": []} if all_rows else {})

    splitting.drop_negatives(parts, labels, settings.negative_rate)
    if not all_rows:
        _check_splits(per_row, holdout, tested=TEST in (*sources, *wanted))
    kept = parts == TRAIN
    training = TrainingRows(chunks, kept, partial(training_blocks, holdout, chunks, weights))
    training.seen = None if holdout.seen is None else holdout.seen[kept]
    training.set_aside = storage.set_aside
    time = facts["split"]["time"] if holdout.by_time and wanted else settings.time
    encoder = Encoder(settings, negative=targets.negative, time=time)
    encoder.fit_rows(training, parent.encoder if parent else None)

    if parent and not record:
        holdout.findings.append(_UNKNOWN_ROWS)
    record = record or TrainedRows.none(keys, encoder, holdout.events)
    record = record.plus(keys, labels, is_training, holdout.last_training_time)
    if holdout.events is not None:
        per_row["events"] = holdout.events
    for part, split in enumerate(SPLITS):
        for name, array in per_row.items():
            storage.append(f"{split}.{name}", own := array[parts == part], len(own))
    facts["shares"] = _encode(encoder, training, parts, storage)
    # Copies, without what the fields kept of each training row.
    encoder = encoder.with_fields([replace(field) for field in encoder.fields])
    arrays = storage.arrays()
    facts |= {"field_aucs": {}, "findings": []}
    if not all_rows:
        scores = leaks.FieldScores(
            encoder.fields, split_of(arrays, "train"), split_of(arrays, "valid")
        )
        facts["field_aucs"] = dict(zip(encoder.feature_dict, scores.aucs, strict=True))
        facts["findings"] = holdout.findings + leaks.leaks(scores, chunks, labels)
    facts["findings"] += [finding for field in encoder.fields for finding in field.findings()]
    return Built(encoder, arrays, facts, record)


def split_of(arrays: dict[str, np.ndarray], split: str) -> Rows:
    own = (key.partition(".") for key in arrays)
    return Rows(**{name: arrays[f"{split}.{name}"] for part, _, name in own if part == split})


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
                found = targets(chunk) | {"keys": chunk_keys(chunk, keyed_columns(chunk, label))}
                for name, array in (found | {"parts": np.full(chunk.rows, part, np.uint8)}).items():
                    per_row[name].append(array)
                chunks.append(storage.park(chunk))
                progress.update(chunk.rows)
    pa.default_memory_pool().release_unused()
    return chunks, {name: np.concatenate(per_row.pop(name)) for name in list(per_row)}


def _held_out(
    settings: DataSettings,
    keys: RowKeys,
    labels: np.ndarray,
    parts: np.ndarray,
    wanted: list[int],
    parent: TrainedRows | None,
) -> Holdout:
    dates = time_columns(settings, keys.chunks[0])
    times, passed_over = event_times(settings, keys.chunks, dates)
    events = None
    if settings.find_copies:
        events = find_copies(keys, labels, [name.casefold() for name in dates])
    seen, seen_until = (parent.holds(keys, labels), parent.last_time) if parent else (None, None)
    holdout = Holdout(settings, parts, wanted, labels, times, events, seen, seen_until, passed_over)
    holdout.split()
    return holdout


def _fingerprints(
    keys: np.ndarray, weights: np.ndarray | None, parts: np.ndarray
) -> dict[str, Any]:
    """They depend on the raw rows and their split, and on no setting of the encoding."""
    test = hashlib.sha256(keys[parts == TEST].data)
    if weights is not None and ((tested := weights[parts == TEST]) != 1).any():
        test.update(tested.data)
    whole = hashlib.sha256(keys.data)
    whole.update(parts.data)
    return {"fingerprint": whole.hexdigest()[:32], "test_fingerprint": test.hexdigest()[:32]}


def _check_splits(per_row: dict[str, np.ndarray], holdout: Holdout, tested: bool) -> None:
    parts, settings = holdout.parts, holdout.settings
    counted = per_row["weights"] > 0 if "weights" in per_row else True
    for part, title in ((TRAIN, "training"), (VALID, "validation")):
        labels = per_row["labels"][(parts == part) & counted]
        if (clicks := np.count_nonzero(labels)) in (0, len(labels)):
            fix = "use more rows, or give validation rows of both kinds in data.valid_path"
            if part == TRAIN:
                sampled = ", data.negative_rate" if settings.negative_rate < 1 else ""
                fix = f"check data.label{sampled} and data.positive, or use more rows"
            if holdout.by_time:
                fix += ", or use data.split=random in place of the split by time"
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
