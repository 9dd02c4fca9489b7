"""A data set ready to train on, from files (through the cache) or from a DataFrame."""

import hashlib
import logging
import math
import time
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import ROLES, SYNTHETIC, DataSettings, ResolvedData, Source
from ctrbench.data.chunks import frame_chunks, listed
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.encode.statistic import chosen_pairs
from ctrbench.data.prepare import cache, trained_rows
from ctrbench.data.prepare.build import Parent, build, split_of
from ctrbench.data.prepare.splitting import SPLITS, TEST, TRAIN, VALID
from ctrbench.data.prepare.storage import InMemory, OnDisk, mapped_arrays
from ctrbench.data.read.files import read_chunks
from ctrbench.data.read.paths import absolute, shards, training_shards
from ctrbench.data.rows import Rows
from ctrbench.data.synthetic import SAMPLE_ROWS, write_criteo
from ctrbench.errors import UserError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

log = logging.getLogger(__name__)
CRITEO_PATH = "data/criteo/train.txt"
_PATHS = ("path", "valid_path", "test_path")


@dataclass(frozen=True)
class Dataset:
    settings: ResolvedData  # preparing them again gives the same Dataset
    encoder: Encoder
    train: Rows
    valid: Rows
    test: Rows
    fingerprint: str  # of the raw rows and their split, not of the encoding
    test_fingerprint: str  # of the raw test rows, labels and weights, in order
    split: dict[str, Any]  # how the rows were split, as result.json records it
    findings: list[str]  # what may make the scores mislead, such as a suspected leak
    shares: dict[str, dict[str, float]]  # per field: `missing` of all rows, `unseen` of test rows
    field_aucs: dict[str, float]  # of each field alone, on the validation rows
    trained_rows: pa.Buffer | None = None  # the file that a warm start reads; a frame has none

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def held_out(self) -> dict[str, Rows]:
        """The validation and test rows. A refit has none."""
        return {"valid": self.valid, "test": self.test} if len(self.valid) else {}

    @property
    def logit_offset(self) -> float:
        """Added to a model's logits, it undoes the sampling of negatives."""
        return math.log(self.settings.negative_rate)


def prepare(
    settings: DataSettings, parent: Parent | None = None, all_rows: bool = False
) -> Dataset:
    """Encode the files, or find them in the cache. A `parent`'s tokens keep their ids.

    With `all_rows`, held-out rows train too. The fingerprints stay those of the split.
    """
    settings.require_files()
    settings = _located(settings)
    files = _files(settings)
    identities = _identities(files)
    try:
        contents = {part: [cache.digest(file) for file in own] for part, own in files.items()}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    inherited, unplaced = parent and _identity(parent), dict.fromkeys(Source.model_fields)

    def key(settings: DataSettings) -> str:
        asked = settings.plain() | unplaced
        return cache.key(cache.code_version(), contents, asked, inherited, all_rows)

    request = key(settings)
    if not (found := cache.find(request)):
        with cache.drafting(request) as draft:
            if not cache.find(request):  # unless another run built it while this one waited
                encoder, facts = _build_in(draft, settings, files, parent, all_rows)
                for file, now in _identities(files).items():
                    if now != identities[file]:
                        raise UserError(
                            f"{file} changed while it was read; run again when it is whole"
                        )
                cache.publish(draft, request, key(encoder.settings), facts)
            found = cache.find(request)
    if not found:
        raise UserError("the cache was cleared while this data was being encoded; run again")

    folder, facts = found
    encoder = Encoder.load(folder)
    encoder.settings = encoder.settings.replace(**{key: getattr(settings, key) for key in unplaced})
    record = pa.memory_map(str(folder / trained_rows.FILE)).read_buffer()
    dataset = _assemble(encoder, mapped_arrays(folder), facts)
    return _announced(replace(dataset, trained_rows=record))


def from_frame(
    settings: DataSettings,
    frame: "pd.DataFrame",
    labels: "ArrayLike",
    weights: "ArrayLike | None" = None,
) -> Dataset:
    """`prepare` for rows in memory. None is spent on a test split: `test` is `valid` again."""
    for setting, values in {"label": labels, "weight": weights}.items():
        if values is not None:
            name: Any = getattr(settings, setting) or f"({setting})"
            if np.shape(values) != (len(frame),):
                raise UserError(f"{name} has the shape {np.shape(values)} for {len(frame):,} rows")
            frame = frame.assign(**{name: np.asarray(values)})
            settings = settings.replace(**{setting: name})
    built = build(settings, {TRAIN: frame_chunks(frame)}, [VALID], InMemory(), None)
    dataset = _assemble(built.encoder, built.arrays, built.facts)
    return _announced(replace(dataset, test=dataset.valid))


def _identity(parent: Parent) -> list[object]:
    record = parent.trained_rows
    rows = record and vars(record) | {"keys": hashlib.sha256(record.keys.data).hexdigest()}
    return [parent.encoder.describe(), rows]


def _located(settings: DataSettings) -> DataSettings:
    if settings.path is None and settings.name != SYNTHETIC:
        if not Path(CRITEO_PATH).exists():
            log.warning(
                "%s is absent, so this uses %s, a generated sample. For real rows, put Criteo's "
                "train.txt there, or run `ctrbench download criteo_x4` and use data=criteo_x4",
                *(CRITEO_PATH, SYNTHETIC),
            )
            return settings.replace(name=SYNTHETIC)
        settings = settings.replace(path=CRITEO_PATH)
    paths: dict[str, Any] = {
        setting: absolute(path) for setting in _PATHS if (path := getattr(settings, setting))
    }
    return settings.replace(**paths)


def _files(settings: DataSettings) -> dict[int, list[Path]]:
    held_out = {VALID: settings.valid_path, TEST: settings.test_path}
    files = {part: shards(path) for part, path in held_out.items() if path}
    if settings.path:
        files[TRAIN] = training_shards(settings.path, chain(*files.values()))
    return files


def _identities(files: dict[int, list[Path]]) -> dict[Path, object]:
    return {file: file.exists() and cache.identity(file) for own in files.values() for file in own}


def _build_in(
    draft: Path,
    settings: DataSettings,
    files: dict[int, list[Path]],
    parent: Parent | None,
    all_rows: bool,
) -> tuple[Encoder, dict[str, Any]]:
    started, sample = time.perf_counter(), draft / "train.txt"
    if not files:
        write_criteo(sample, SAMPLE_ROWS)
        files = {TRAIN: [sample]}
    wanted = [settings.label or "label"]
    sources = {part: read_chunks(own, settings, wanted) for part, own in files.items()}
    held_out = [part for part in (VALID, TEST) if part not in files]
    with OnDisk(draft) as storage:
        encoder, arrays, facts, record = build(
            settings, dict(sources), held_out, storage, parent, all_rows
        )
    sample.unlink(missing_ok=True)
    encoder.save(draft)
    record.save(draft)
    rows, spent = sum(len(arrays[f"{s}.labels"]) for s in SPLITS), time.perf_counter() - started
    log.info("Encoded %s rows in %.1f s (%s rows/s)", f"{rows:,}", spent, f"{rows / spent:,.0f}")
    return encoder, facts | {"name": settings.name, "source": settings.path or "", "rows": rows}


def _assemble(encoder: Encoder, arrays: dict[str, np.ndarray], facts: dict[str, Any]) -> Dataset:
    train, valid, test = (split_of(arrays, split) for split in SPLITS)
    keys = ("fingerprint", "test_fingerprint", "split", "findings", "shares", "field_aucs")
    return Dataset(encoder.settings, encoder, train, valid, test, *(facts[key] for key in keys))


def _announced(dataset: Dataset) -> Dataset:
    if dataset.settings.infer:
        for role in ROLES:
            if columns := getattr(dataset.settings, role):
                log.info("Columns read as %s: %s", role, listed(columns, 40))
    if dropped := dataset.encoder.dropped:
        log.info("Columns left out: %s", ", ".join(f"{c!r} ({why})" for c, why in dropped.items()))
    if dataset.settings.statistics == "pairs":
        log.info(
            "Pairs with statistics: %s", ", ".join(chosen_pairs(dataset.encoder.fields)) or "none"
        )
    for finding in dataset.findings:
        log.warning("%s", finding)
    return dataset
