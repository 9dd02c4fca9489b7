"""Keys that result.json has gained, worked out for the runs that were stored without them."""

from typing import Any


def upgraded(result: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """`result` as it would be written today. The run's folder is left as it is."""
    if "shorthands" in result:
        return result
    return result | {"shorthands": _cin_shorthands(config.get("model", {}))}


def _cin_shorthands(model: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Before results recorded their shorthands, only the CIN's list of widths had any."""
    widths = model.get("H_size_list")
    if not widths or not isinstance(widths, list):
        return {}
    width = widths[0] if all(each == widths[0] for each in widths) else widths
    return {"model.H_size_list": {"model.cin_depth": len(widths), "model.cin_width": width}}
