"""A comparison laid out for a terminal or as Markdown, and the names that `--format` takes."""

import re

from rich.cells import cell_len

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.labels import run_label
from ctrbench.comparison.ranking import Ranking
from ctrbench.report import columns, records, sentences, text
from ctrbench.report.columns import Column

_MARKUP = re.compile(
    r"""
    [\\`*<>|&~$]                   # code, emphasis, a tag, maths or the end of a cell
    | (?<=\]) [(\[:]               # what would turn [text] into a link
    | (?<![^\W_]) _ | _ (?![^\W_]) # an underscore, unless it is inside a word
    """,
    re.VERBOSE,
)


def as_table(rankings: list[Ranking], unranked: list[Run]) -> str:
    blocks = [text.wrapped(sentences.RANKED_APART)] if len(rankings) > 1 else []
    for ranking in rankings:
        blocks += [
            text.wrapped(sentences.heading(ranking)),
            *_terminal_tables(ranking),
            text.wrapped(" ".join(sentences.conclusion(ranking))),
            [line for note in sentences.notes(ranking) for line in text.wrapped(note)],
        ]
    if unranked:
        blocks.append(_unranked_lines(unranked))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _terminal_tables(ranking: Ranking) -> list[list[str]]:
    """The verdicts, then the measures.

    A table that is too wide loses its columns of settings. If the first one does, a legend above
    it gives each rank's settings.
    """
    rank, settings, seeds = columns.rank(ranking), columns.settings(ranking), columns.seeds(ranking)
    verdicts, measures = columns.verdicts(ranking), columns.measures(ranking)
    tables = [[seeds, *verdicts], measures] if verdicts else [[seeds, *measures]]
    blocks: list[list[str]] = []
    for table in tables:
        lines = _aligned([rank, *settings, *table])
        if max(map(cell_len, lines)) > text.WIDTH:
            lines = _aligned([rank, *table])
            if not blocks:
                blocks.append(_legend(ranking))
        blocks.append(lines)
    return blocks


def _legend(ranking: Ranking) -> list[str]:
    width = len(str(len(ranking.variants)))
    return [
        line
        for place, variant in enumerate(ranking.variants, 1)
        for line in text.wrapped(variant.label, f"{place:>{width}}  ")
    ]


def _unranked_lines(runs: list[Run]) -> list[str]:
    lines = [f"Not ranked: {text.plural(len(runs), 'run')}"]
    for run in runs:
        status = f"  {text.printable(run.status):<13}"
        lines += text.wrapped(str(run.folder.path), status)
        for detail in (run_label(run), run.error or ""):
            lines += text.wrapped(detail, " " * len(status))
    return lines


def _aligned(table: list[Column]) -> list[str]:
    return text.aligned(_rows(table), {index for index, column in enumerate(table) if column.left})


def _rows(table: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*([column.title, *column.cells] for column in table), strict=True))


def as_markdown(rankings: list[Ranking], unranked: list[Run]) -> str:
    blocks = [sentences.RANKED_APART] if len(rankings) > 1 else []
    for ranking in rankings:
        table = [columns.rank(ranking), *columns.settings(ranking), columns.seeds(ranking)]
        table += [*columns.measures(ranking), *columns.verdicts(ranking)]
        blocks += [
            f"### {_escaped(sentences.heading(ranking))}",
            _escaped(" ".join(sentences.conclusion(ranking))),
            _markdown_table(table),
            *map(_escaped, sentences.notes(ranking)),
        ]
    if unranked:
        blocks += ["### Not ranked", _markdown_table(columns.unranked(unranked))]
    return "\n\n".join(blocks)


def _markdown_table(table: list[Column]) -> str:
    head, *body = ([_escaped(cell) for cell in row] for row in _rows(table))
    rule = [":--" if column.left else "--:" for column in table]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def _escaped(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text.printable(words))


FORMATS = {"table": as_table, "csv": records.as_csv, "json": records.as_json, "md": as_markdown}
