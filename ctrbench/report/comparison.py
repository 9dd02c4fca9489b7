"""`ctrbench compare`: which variant is best, and is the difference real?"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctrbench.comparison.discovery import Run, find_runs
from ctrbench.comparison.ranking import Ranking, rank
from ctrbench.comparison.statistics import METRICS
from ctrbench.errors import UserError, require_one_of
from ctrbench.report.formats import FORMATS
from ctrbench.report.records import records

if TYPE_CHECKING:
    import pandas as pd


def compare(
    *paths: Path | str, baseline: Path | str | None = None, metric: str = "auc"
) -> "pd.DataFrame":
    """Compare the runs at or below `paths` (by default `outputs`): one row for each variant.

    A variant is the runs that differ only in seed. They are ranked by `metric` on the validation
    rows. Each has its difference on the test rows from the best, or from `baseline`: a run's
    folder, a model's name, or settings such as "embed_dim=8". Runs that did not finish follow,
    with their `status` and no `rank`.
    """
    import pandas as pd

    frame = pd.DataFrame(records(*compared(paths, baseline, metric)))
    counts = ["ranking", "rank", "seeds", "parameters", "test_rows"]
    counts += ["worse_than_constant", "still_improving"]
    return frame.astype(dict.fromkeys(counts, "Int64"))


def render(
    paths: Iterable[Path | str],
    format: str = "table",
    baseline: Path | str | None = None,
    html: Path | str | None = None,
    metric: str = "auc",
) -> str:
    """The comparison as text, without a last newline. With `html`, also write its page there."""
    require_one_of(FORMATS, "the format", format)
    rankings, unranked = compared(paths, baseline, metric)
    if html is not None:
        from ctrbench.report.page import write_report

        write_report(Path(html), rankings, unranked)
    return FORMATS[format](rankings, unranked)


def compared(
    paths: Iterable[Path | str],
    baseline: Path | str | None,
    metric: str,
    order: Sequence[Path] = (),
) -> tuple[list[Ranking], list[Run]]:
    """The rankings, and the runs that could not be ranked."""
    require_one_of(METRICS, "the metric", metric)
    folders = [Path(path) for path in paths] or [Path("outputs")]
    named = None if baseline is None else str(baseline)
    baseline_run = [Path(named)] if named and Path(named, "result.json").exists() else []
    runs = find_runs([*folders, *baseline_run])
    if not runs:
        raise UserError(
            f"no runs in {', '.join(map(str, folders))}; name a run, a sweep or a folder of them"
        )
    return rank(runs, metric, named, order), [run for run in runs if run.status != "done"]
