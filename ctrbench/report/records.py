"""A comparison as flat records, for CSV, JSON and pandas."""

import csv
import io
import json
from dataclasses import astuple
from typing import Any

from ctrbench.comparison.discovery import MEASURES, Run
from ctrbench.comparison.labels import run_label
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.statistics import METRICS
from ctrbench.comparison.variants import Variant, written
from ctrbench.report import text
from ctrbench.report.spreadsheet import defused_row

_DELTAS = {m: (f"delta_{m}", f"delta_{m}_low", f"delta_{m}_high") for m in METRICS}


def records(rankings: list[Ranking], unranked: list[Run]) -> list[dict[str, Any]]:
    """One record for each variant, then one for each unranked run, all with the same keys."""
    shown = (key for ranking in rankings for key in ranking.label_keys if key != "data")
    settings = dict.fromkeys(["model", *shown])
    found = [
        variant.values | {"ranking": number, "rank": place} | _of_variant(variant, ranking)
        for number, ranking in enumerate(rankings, 1)
        for place, variant in enumerate(ranking.variants, 1)
    ]
    found += [{key: run.overrides.get(key) for key in settings} | _of_run(run) for run in unranked]
    keys = ["data", "ranking", "rank", "setting", *settings, "status", "seeds"]
    keys += [key for measure in MEASURES for key in (measure, f"{measure}_sd")]
    keys += ["parameters", "train_s", "test_rows", *_DELTAS["auc"], *_DELTAS["logloss"]]
    keys += ["metric", "verdict", "seed_noise", "worse_than_constant", "still_improving"]
    keys += ["error", "runs"]
    return [{key: record.get(key) for key in keys} for record in found]


def _of_variant(variant: Variant, ranking: Ranking) -> dict[str, Any]:
    record = {
        "data": ranking.data,
        "setting": variant.label,
        "status": "done",
        "seeds": len(variant.runs),
        "parameters": round(variant.mean("parameters") or 0),
        "train_s": variant.mean("train_s"),
        "test_rows": ranking.test_rows,
        "metric": ranking.metric,
        "verdict": variant.verdict,
        "seed_noise": "included" if ranking.knows_seed_noise(variant) else "unknown",
        "worse_than_constant": sum(run.worse_than_constant for run in variant.runs),
        "still_improving": sum(run.still_improving for run in variant.runs),
        "runs": [str(run.folder.path) for run in variant.runs],
    }
    for measure in MEASURES:
        record |= {measure: variant.mean(measure), f"{measure}_sd": variant.spread(measure)}
    for metric, difference in variant.differences.items():
        record |= zip(_DELTAS[metric], astuple(difference), strict=True)
    return record


def _of_run(run: Run) -> dict[str, Any]:
    return {
        "data": run.data,
        "setting": run_label(run),
        "status": run.status,
        "error": run.error,
        "runs": [str(run.folder.path)],
    }


def as_json(rankings: list[Ranking], unranked: list[Run]) -> str:
    return json.dumps(records(rankings, unranked), indent=2, ensure_ascii=False, default=str)


def as_csv(rankings: list[Ranking], unranked: list[Run]) -> str:
    found = records(rankings, unranked)
    buffer = io.StringIO()
    rows = [list(found[0]), *(list(record.values()) for record in found)]
    csv.writer(buffer, lineterminator="\n").writerows(
        defused_row(map(_csv_cell, row)) for row in rows
    )
    return buffer.getvalue().removesuffix("\n")


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    return text.printable(written(value)) if isinstance(value, str | list) else str(value)
