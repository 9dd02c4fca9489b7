"""`ctrbench evaluate`: a model's metrics on a labelled file, overall and by slice."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from ctrbench.data.cells import as_text
from ctrbench.errors import UserError
from ctrbench.inference.trained import TrainedModel
from ctrbench.inference.unseen import Unseen
from ctrbench.metrics import metrics
from ctrbench.report import text
from ctrbench.report.summary import metrics_table

MAX_SLICES = 100_000
_SLICES_SHOWN = 50


def evaluate(model: TrainedModel, path: Path, by: str | None = None) -> dict[str, Any]:
    """The metrics, `unseen` shares per field, and with `by` the `slices`, largest first."""
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    unseen, numbers, slices = Unseen(model.encoder.feature_dict), {}, []  # type: ignore[var-annotated]
    with tqdm(desc="Scoring", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for chunk, rows, logits in model.scored_chunks(path, labelled=True):
            unseen.add(rows)
            bar.update(len(rows))
            parts["logits"].append(logits)
            for name in ("labels", "weights", "groups"):
                if (column := getattr(rows, name)) is not None:
                    parts[name].append(column)
            if by:
                slices.append(_slice_numbers(chunk[by], numbers, by))
    if not unseen.rows:
        raise UserError(f"{path} has no rows")
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    found = metrics(**columns) | {"unseen": unseen.shares()}
    if not by:
        return found
    slice_of = np.concatenate(slices)
    members = np.split(np.argsort(slice_of, kind="stable"), np.cumsum(np.bincount(slice_of))[:-1])
    per_slice = [
        {"value": value} | metrics(**{name: column[rows] for name, column in columns.items()})
        for value, rows in zip(numbers, members, strict=True)
    ]
    return found | {"by": by, "slices": sorted(per_slice, key=lambda s: (-s["rows"], s["value"]))}


def table(found: dict[str, Any]) -> str:
    slices = found.get("slices", [])
    shown = {f"{found['by']}={each['value']}": each for each in slices[:_SLICES_SHOWN]}
    rows = {text.printable(name): each for name, each in ({"all": found} | shown).items()}
    notes = [f"{name}: {each['note']}" for name, each in rows.items() if "note" in each]
    if "group_auc" in found:
        notes.append(
            f"Group AUC weights {text.plural(found['groups'], 'group')} by impressions, and skips "
            f"{found['groups_skipped']:,} with only clicks or none."
        )
    if len(slices) > len(shown):
        notes.append(f"{len(slices) - len(shown):,} smaller slices are in --format json.")
    return "\n\n".join("\n".join(lines) for lines in (metrics_table(rows), notes) if lines)


def _slice_numbers(cells: pa.Array, numbers: dict[str, int], column: str) -> np.ndarray:
    """Each row's slice. `numbers` gains the values that are new."""
    coded = pc.utf8_trim_whitespace(as_text(cells)).dictionary_encode()
    own = [numbers.setdefault(value, len(numbers)) for value in coded.dictionary.to_pylist()]
    if len(numbers) > MAX_SLICES:
        raise UserError(f"{column!r} has over {MAX_SLICES:,} values; slice by a coarser column")
    return np.array(own, np.int32)[coded.indices.to_numpy()]
