"""An ensemble's members, as its summary lists them."""

from typing import Any

from ctrbench.report import text


def member_lines(ensemble: dict[str, Any]) -> list[str]:
    """From result.json's `ensemble`."""
    members = [run for run in ensemble["candidates"] if run["weight"]]
    rows = [
        [
            f"{run['weight']:.2f}",
            text.decimal(run["valid_logloss"]),
            text.ABSENT if run["gain"] is None else f"{run['gain']:+.5f}",
            run["setting"],
        ]
        for run in members
    ]
    notes = []
    if unused := len(ensemble["candidates"]) - len(members):
        notes.append(f"Left out with weight 0: {text.plural(unused, 'run')}.")
    if len(members) > 1:
        notes.append("A gain is how much higher the validation logloss is without that member.")
    notes.append(
        "The validation scores below are cross-fitted; on the rows that chose the weights, the "
        f"logloss is {text.decimal(ensemble['fitted_valid']['logloss'])}."
    )
    table = text.aligned([["weight", "valid logloss", "gain", "member"], *rows], left={3})
    return [*table, "", *text.wrapped(" ".join(notes))]
