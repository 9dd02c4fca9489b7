"""Synthetic inputs, made once and kept in the work folder."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.bench import Bench
from ctrbench.arrays import probabilities
from ctrbench.config.schema import DataSettings
from ctrbench.data.dataset import prepare
from ctrbench.data.synthetic import write_criteo
from ctrbench.runs.folder import RunFolder

SPLITS = ("train", "valid", "test")


def kept(bench: Bench, name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which `write` makes if it is not there."""
    path = bench.work / name
    if not path.exists():
        draft = bench.fresh() / name
        write(draft)
        draft.rename(path)
    return path


def criteo_file(bench: Bench, rows: int) -> Path:
    return kept(bench, f"criteo-synthetic-{rows}.txt", lambda path: write_criteo(path, rows))


def criteo(bench: Bench, rows: int) -> list[str]:
    return ["data=criteo", f"data.path={criteo_file(bench, rows)}", "data.min_count=10"]


def ids(bench: Bench, rows: int, fields: int, features: int, multi: int = 0) -> list[str]:
    """A table of ids with about `features` distinct ones among its training rows, at most.

    Half of the cells follow Zipf's law over 100 ids, and half go round the rest. The first `multi`
    fields hold one to eight ids in each cell.
    """
    names = [f"f{index}" for index in range(fields)]

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        tail = max(1, features // fields - 100)
        columns, logits = {}, np.full(rows, -1.2)
        for index, name in enumerate(names):
            sizes = random.integers(1, 9, rows) if index < multi else np.ones(rows, int)
            rare = random.random(sizes.sum()) < 0.5
            cells = np.where(rare, 100 + rare.cumsum() % tail, random.zipf(1.3, len(rare)) % 100)
            starts = np.r_[0, sizes.cumsum()]
            logits += np.sin(cells[starts[:-1]] + index) / fields**0.5
            columns[name] = pa.ListArray.from_arrays(starts, cells) if index < multi else cells
        labels = (random.random(rows) < probabilities(logits)).astype(np.int8)
        pq.write_table(pa.table({"label": labels, **columns}), path)

    path = kept(bench, f"ids-{rows}-{fields}-{features}-{multi}.parquet", write)
    roles = {"multi": names[:multi], "categorical": names[multi:]}
    listed = [f"data.{role}=[{','.join(columns)}]" for role, columns in roles.items() if columns]
    return ["data=table", f"data.path={path}", "data.label=label", "data.min_count=1", *listed]


def encoded(bench: Bench, run: RunFolder) -> Path:
    """A run's rows and split as the peers take them: arrays with one id for each number."""
    settings = DataSettings(**run.config["data"])
    if settings.numeric:
        buckets = {"numeric_encoding": "log_squared", "numeric_bins": None, "exact_numbers": False}
        settings = settings.replace(**buckets)

    def write(path: Path) -> None:
        dataset = prepare(settings)
        features = dataset.encoder.feature_dict.values()
        arrays = {
            "sizes": [feature["vocab_size"] for feature in features],
            "tokens": [feature.get("tokens", 1) for feature in features],
        }
        for name in SPLITS:
            split = getattr(dataset, name)
            arrays |= {f"{name}_ids": split.ids, f"{name}_labels": split.labels}
        np.savez(path, **arrays)

    key = hashlib.sha256(repr((settings, run.result["fingerprints"])).encode()).hexdigest()
    return kept(bench, f"encoded-{key[:12]}.npz", write)


def libffm_text(bench: Bench, run: RunFolder) -> Path:
    """A folder of the same rows as libffm's text: a file for each split, and `all`."""
    source = encoded(bench, run)

    def write(folder: Path) -> None:
        folder.mkdir()
        arrays = np.load(source)
        firsts = arrays["sizes"].cumsum() - arrays["sizes"]
        options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
        for split in SPLITS:
            columns = {"label": arrays[f"{split}_labels"]}
            for field, column in enumerate((arrays[f"{split}_ids"] + firsts).T):
                features = pa.array(column).cast(pa.string())
                columns[str(field)] = pc.binary_join_element_wise(str(field), features, "1", ":")
            csv.write_csv(pa.table(columns), folder / split, options)
            with (folder / split).open("rb") as part, (folder / "all").open("ab") as whole:
                shutil.copyfileobj(part, whole)

    return kept(bench, f"{source.stem}-libffm", write)


def split_csv(bench: Bench, run: RunFolder) -> Path:
    """A run's raw rows as FuxiCTR wants them: three files with headers."""
    data = run.config["data"]

    def write(folder: Path) -> None:
        folder.mkdir()
        names = csv.ReadOptions(column_names=data["columns"])
        table = csv.read_csv(data["path"], names, csv.ParseOptions(delimiter="\t"))
        tenth = len(table) // 10
        parts = table[2 * tenth :], table[:tenth], table[tenth : 2 * tenth]
        for split, part in zip(SPLITS, parts, strict=True):
            csv.write_csv(part, folder / f"{split}.csv", csv.WriteOptions(quoting_style="none"))

    return kept(bench, f"{Path(data['path']).stem}-csv", write)


def finished_runs(bench: Bench, runs: int, test_rows: int) -> Path:
    """Run folders with made-up scores, four seeds to a setting, for timing `compare` alone."""

    def write(parent: Path) -> None:
        random = np.random.default_rng(0)
        truth = random.normal(-1, 1, test_rows)
        labels = random.random(test_rows) < probabilities(truth)
        template = bench.train("model=xdeepfm", "trainer.epochs=1", *criteo(bench, 5000))[0]
        for number in range(runs):
            setting = {"embed_dim": 1 + number // 4}
            config = template.config
            folder = RunFolder.create(parent, config | {"model": config["model"] | setting})
            folder.write_history(template.history)
            folder.update(**template.result | {"seed": number % 4, "settings": folder.config})
            logits = np.float32(truth + random.normal(0, 0.3, test_rows))
            folder.write_predictions("test", labels, logits)

    return kept(bench, f"runs-{runs}-{test_rows}", write)
