"""The keys of result.json and config.yaml that format 1 lacks, worked out from what it has."""

from typing import Any

from ctrbench.runs.code import UNKNOWN
from ctrbench.runs.shortcomings import last_gain

_ENCODER = ("encoder.json", "feature_dict.json", "vocabularies.arrow")
_PLAIN_UPDATES = {"table_lr_growth": 1.0, "table_prior": 0.0}


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """With the values under which today's settings do what that version did."""
    data, optimizer = config.get("data"), config.get("optimizer")
    if not (isinstance(data, dict) and isinstance(optimizer, dict)):
        return config
    added = {"split": "time" if data.get("time") else "random", "find_copies": False}
    return config | {"data": data | added, "optimizer": optimizer | _PLAIN_UPDATES}


def upgraded(result: dict[str, Any], config: dict[str, Any], history: list[Any]) -> dict[str, Any]:
    """`result` with today's keys. Its `format` and the run's folder are left as they are."""
    version = result.get("versions", {}).get("ctrbench", UNKNOWN)
    gained: dict[str, Any] = {
        "shorthands": _cin_shorthands(config.get("model")),
        "code": {"model": UNKNOWN, "ctrbench": version, "commit": None, "dirty": None},
    }
    if history:  # the encoder is saved before the first step
        gained["checksums"] = dict.fromkeys(_ENCODER)
    if result["status"] == "done":
        gained["checksums"] = dict.fromkeys([*_ENCODER, "weights.safetensors"])
        gained["last_gain"] = last_gain(history, result["monitor"])
        # The training rows' click rate was not recorded, so each split's own stands in.
        gained["constant_logloss"] = {
            split: found.get("ne") and found["logloss"] / found["ne"]
            for split, found in result["metrics"].items()
        }
    return gained | result


def _cin_shorthands(model: Any) -> dict[str, dict[str, Any]]:
    """Only the CIN's list of widths had any."""
    widths = model.get("H_size_list") if isinstance(model, dict) else None
    if not widths or not isinstance(widths, list):
        return {}
    width = widths[0] if all(each == widths[0] for each in widths) else widths
    return {"model.H_size_list": {"model.cin_depth": len(widths), "model.cin_width": width}}
