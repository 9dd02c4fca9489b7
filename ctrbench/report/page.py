"""A comparison as one page that needs no network and runs no script."""

from dataclasses import asdict
from importlib import resources
from pathlib import Path

import jinja2

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import written
from ctrbench.errors import UserError
from ctrbench.files import atomic
from ctrbench.report import charts, columns, sentences


def write_report(file: Path, rankings: list[Ranking], unranked: list[Run]) -> None:
    source = resources.files("ctrbench.report").joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(
        rankings=rankings,
        unranked=unranked,
        sentences=sentences,
        columns=columns,
        charts=charts,
        whiskers=_whiskers,
        written=written,
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic(file) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"cannot write the page {file}: {error.strerror}") from error


def _whiskers(ranking: Ranking) -> list[dict[str, float]]:
    """Where each variant's `value`, `low`, `high` and `zero` lie, in percent of a common scale."""
    differences = (variant.differences.get(ranking.metric) for variant in ranking.variants)
    whiskers = [{"zero": 0} | (asdict(found) if found else {}) for found in differences]
    values = [value for whisker in whiskers for value in whisker.values()]
    start, span = min(values), max(values) - min(values) or 1
    return [
        {name: round(100 * (value - start) / span, 1) for name, value in whisker.items()}
        for whisker in whiskers
    ]
