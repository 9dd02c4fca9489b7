"""The few lines that close a run."""

from typing import Any

from ctrbench.report import text
from ctrbench.report.ensemble import member_lines
from ctrbench.report.split import split_lines
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.shortcomings import worse_than_constant


def summary(folder: RunFolder) -> str:
    result = folder.result
    title = "{model} on {data}, seed {seed}: {status}".format_map(result)
    title += f" ({result['error']})" if result["error"] else ""
    metrics = result.get("metrics") or {}
    notes = [f"{split}: {found['note']}" for split, found in metrics.items() if found.get("note")]
    notes += [f"Warning: {finding}" for finding in result.get("findings") or []]
    parents = {f"parent, {split}": own for split, own in result.get("parent_metrics", {}).items()}
    if parents and result.get("best_epoch") == 0:
        notes.append("Training did not improve on the parent run, so its weights are kept.")
    blocks = [
        [title],
        _refit_lines(result) if "refit" in result else [],
        member_lines(result["ensemble"]) if "ensemble" in result else [],
        metrics_table(metrics | parents) if metrics else [],
        split_lines(result["split"]) if "split" in result else [],
        [*notes, *_shortcomings(result)],
        [*_costs(result), f"Saved in {folder.path}"],
    ]
    return "\n\n".join("\n".join(map(text.printable, lines)) for lines in blocks if lines)


def metrics_table(metrics: dict[str, dict[str, Any]]) -> list[str]:
    """Aligned lines, one for each named set of rows."""
    shown = [key for key in text.METRIC_NAMES if any(key in found for found in metrics.values())]
    rows = [
        [name, *(text.decimal(found.get(key)) for key in shown), f"{found['rows']:,}"]
        for name, found in metrics.items()
    ]
    titles = ["", *(text.METRIC_NAMES[key] for key in shown), "rows"]
    return text.aligned([titles, *rows], left={0})


def _refit_lines(result: dict[str, Any]) -> list[str]:
    refit, rows = result["refit"], text.plural(result.get("train_rows", 0), "row")
    if "members" in result:
        how = f"{text.plural(len(result['members']), 'member')} with the same weights"
    else:
        how = f"up to epoch {refit['best_epoch']:.3g}"
    return [f"Repeats {refit['run']}", f"Trained on {rows}, {how}. It has no scores of its own."]


def _shortcomings(result: dict[str, Any]) -> list[str]:
    lines = []
    if splits := worse_than_constant(result):
        constant = [f"{text.decimal(result['constant_logloss'][s])} on {s}" for s in splits]
        lines.append(f"Worse than a constant, whose logloss is {text.listed(constant)}.")
    if gain := result.get("last_gain"):
        metric = text.METRIC_NAMES.get(result["monitor"], result["monitor"])
        lines.append(
            f"Still improving at the last epoch, by {gain:.2g} in validation {metric}; "
            "more trainer.epochs may help."
        )
    return lines


def _costs(result: dict[str, Any]) -> list[str]:
    timing = result.get("timing") or {}
    model = [
        ("{:,} parameters", result.get("parameters")),
        ("best at epoch {:.3g}", result.get("best_epoch")),
        ("peak memory {:,.0f} MB", result.get("peak_memory_mb")),
    ]
    time = [
        ("data ready in {}", text.duration(timing["prepare_s"]) if "prepare_s" in timing else None),
        ("trained in {}", text.duration(timing["train_s"]) if "train_s" in timing else None),
        ("{:,.0f} rows/s", timing.get("train_rows_per_s")),
    ]
    lines = (
        ", ".join(form.format(value) for form, value in facts if value is not None)
        for facts in (model, time)
    )
    return [line[0].upper() + line[1:] for line in lines if line]
