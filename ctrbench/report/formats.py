"""A comparison as a terminal's table, Markdown, and flat records for CSV, JSON and pandas."""

import csv
import io
import json
import re
from dataclasses import astuple
from typing import Any

from rich.cells import cell_len

from ctrbench.comparison.discovery import MEASURES, Run
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.statistics import METRICS
from ctrbench.comparison.variants import written
from ctrbench.report import sentences, text
from ctrbench.report.sentences import Column

_DELTAS = {m: (f"delta_{m}", f"delta_{m}_low", f"delta_{m}_high") for m in METRICS}


def table(rankings: list[Ranking], unranked: list[Run]) -> str:
    blocks = [text.wrapped(sentences.SEPARATE)] if len(rankings) > 1 else []
    for ranking in rankings:
        blocks += [text.wrapped(sentences.heading(ranking)), *_tables(ranking)]
        blocks.append(text.wrapped(" ".join(sentences.conclusion(ranking))))
        blocks.append([line for note in sentences.notes(ranking) for line in text.wrapped(note)])
    if unranked:
        blocks.append([f"Not ranked: {text.plural(len(unranked), 'run')}"])
    for run in unranked:
        lines = filter(None, [str(run.folder.path), sentences.typed(run), run.error])
        status = f"  {text.printable(run.status):<13}"
        for line in lines:
            blocks[-1] += text.wrapped(line, status)
            status = " " * len(status)
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _tables(ranking: Ranking) -> list[list[str]]:
    """The verdicts, then the measurements. Settings that do not fit go by their rank."""
    rank, settings = sentences.rank_column(ranking), sentences.setting_columns(ranking)
    seeds, verdicts = sentences.seeds_column(ranking), sentences.verdict_columns(ranking)
    measures = sentences.measure_columns(ranking)
    blocks: list[list[str]] = []
    for columns in [[seeds, *verdicts], measures] if verdicts else [[seeds, *measures]]:
        lines = _aligned([rank, *settings, *columns])
        if max(map(cell_len, lines)) > text.WIDTH:
            lines = _aligned([rank, *columns])
            if not blocks:
                named = zip(rank.cells, ranking.settings, strict=True)
                width = len(rank.cells[-1])
                key = (text.wrapped(s.label, f"{place:>{width}}  ") for place, s in named)
                blocks.append([line for label in key for line in label])
        blocks.append(lines)
    return blocks


def _rows(columns: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*([column.title, *column.cells] for column in columns), strict=True))


def _aligned(columns: list[Column]) -> list[str]:
    rows = [[text.printable(cell) for cell in row] for row in _rows(columns)]
    return text.aligned(rows, {index for index, column in enumerate(columns) if column.left})


def markdown(rankings: list[Ranking], unranked: list[Run]) -> str:
    blocks = [sentences.SEPARATE] if len(rankings) > 1 else []
    for ranking in rankings:
        columns = [sentences.rank_column(ranking), *sentences.setting_columns(ranking)]
        columns += [sentences.seeds_column(ranking), *sentences.measure_columns(ranking)]
        blocks += [
            f"### {_literal(sentences.heading(ranking))}",
            _literal(" ".join(sentences.conclusion(ranking))),
            _markdown_table([*columns, *sentences.verdict_columns(ranking)]),
            *map(_literal, sentences.notes(ranking)),
        ]
    if unranked:
        blocks += ["### Not ranked", _markdown_table(sentences.unranked_columns(unranked))]
    return "\n\n".join(blocks)


def _markdown_table(columns: list[Column]) -> str:
    head, *body = ([_literal(cell) for cell in row] for row in _rows(columns))
    rule = [":--" if column.left else "--:" for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def _literal(words: str) -> str:
    """Escape what Markdown would read as emphasis, code, a link, a tag or the end of a cell."""
    special = r"[\\`*<>|&~$]|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", text.printable(words))


def records(rankings: list[Ranking], unranked: list[Run]) -> list[dict[str, Any]]:
    """One record for each setting, then one for each unranked run, all with the same keys."""
    keys = dict.fromkeys(["model", *(key for r in rankings for key in r.keys if key != "data")])
    found: list[dict[str, Any]] = []
    for number, ranking in enumerate(rankings, 1):
        for place, setting in enumerate(ranking.settings, 1):
            record = {"data": ranking.data, "ranking": number, "rank": place}
            record |= {key: setting.values.get(key) for key in keys}
            record |= {"setting": setting.label, "status": "done", "seeds": len(setting.runs)}
            for measure in MEASURES:
                record |= {measure: setting.mean(measure), f"{measure}_sd": setting.spread(measure)}
            for metric, difference in setting.differences.items():
                record |= zip(_DELTAS[metric], astuple(difference), strict=True)
            found.append(
                record
                | {
                    "parameters": round(setting.mean("parameters") or 0),
                    "train_s": setting.mean("train_s"),
                    "test_rows": ranking.test_rows,
                    "metric": ranking.metric,
                    "verdict": setting.verdict,
                    "seed_noise": "included" if ranking.knows_seed_noise(setting) else "unknown",
                    "runs": [str(run.folder.path) for run in setting.runs],
                }
            )
    for run in unranked:
        found.append(
            {key: run.overrides.get(key) for key in keys}
            | {"data": run.data, "setting": sentences.typed(run), "status": run.status}
            | {"error": run.error, "runs": [str(run.folder.path)]}
        )
    names = ["data", "ranking", "rank", "setting", *keys, "status", "seeds"]
    names += [name for measure in MEASURES for name in (measure, f"{measure}_sd")]
    names += ["parameters", "train_s", "test_rows", *_DELTAS["auc"], *_DELTAS["logloss"]]
    names += ["metric", "verdict", "seed_noise", "error", "runs"]
    return [{name: record.get(name) for name in names} for record in found]


def json_text(rankings: list[Ranking], unranked: list[Run]) -> str:
    return json.dumps(records(rankings, unranked), indent=2, ensure_ascii=False, default=str)


def csv_text(rankings: list[Ranking], unranked: list[Run]) -> str:
    found = records(rankings, unranked)
    buffer = io.StringIO()
    rows = [list(found[0]), *(list(record.values()) for record in found)]
    csv.writer(buffer, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return buffer.getvalue().removesuffix("\n")


def _inert(value: Any) -> Any:
    """A cell that no spreadsheet will run as a formula."""
    if not isinstance(value, str | list):
        return value
    cell = text.printable(written(value))
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


FORMATS = {"table": table, "csv": csv_text, "json": json_text, "md": markdown}
