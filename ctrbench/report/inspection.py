"""What `ctrbench inspect` shows: the splits, the fields, memory, findings and the schema."""

import json
import re

import numpy as np
import yaml
from rich.filesize import decimal

from ctrbench.config.schema import DataSettings
from ctrbench.config.text import escaped
from ctrbench.data.dataset import Dataset
from ctrbench.data.prepare.splitting import SPLITS
from ctrbench.data.settings import resolve
from ctrbench.report.split import split_lines
from ctrbench.report.text import aligned, printable

_LEGEND = [
    "Distinct: values in the training rows. Unseen: test rows whose value has no token.",
    "AUC: of the field alone, on the validation rows.",
]
_NO_FINDING = [
    "The checks for leaks found nothing, which does not rule one out: of each field with a high",
    "AUC, ask whether it is known before the click.",
]


def report(dataset: Dataset, model_bytes: dict[str, int]) -> str:
    """Plain text, to be printed as it is. `model_bytes` is what training each model would need."""
    dropped = [f"Left out: {name} ({why})" for name, why in dataset.encoder.dropped.items()]
    findings = [f"Warning: {finding}" for finding in dataset.findings]
    blocks = [
        [dataset.name],
        _splits(dataset),
        split_lines(dataset.split),
        _fields(dataset),
        [*_LEGEND, *dropped],
        _memory(model_bytes) if model_bytes else [],
        findings or _NO_FINDING,
    ]
    sections = ["\n".join(map(printable, lines)) for lines in blocks if lines]
    return "\n\n".join([*sections, schema_yaml(dataset)])


def schema_yaml(dataset: Dataset) -> str:
    """The settings that differ from their defaults, as a data config."""
    # What merely follows the number of rows should go on doing so for a larger file.
    plain, sized = DataSettings(), resolve(DataSettings(), len(dataset.train))
    chosen = {
        key: value
        for key, value in dataset.settings.plain().items()
        if key == "name" or value not in (getattr(plain, key), getattr(sized, key))
    }
    is_safe = json.dumps(chosen, ensure_ascii=False).isprintable()  # else it is written as escapes
    text = yaml.dump(chosen, Dumper=_Dumper, sort_keys=False, allow_unicode=is_safe, width=96)
    return f"# Save as conf/data/NAME.yaml, then run with data=NAME\n{text.rstrip()}"


class _Dumper(yaml.SafeDumper):
    """Lists on one line, and users' text in a form that OmegaConf reads back as the same text."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and not re.fullmatch(r"[^\W\d][\w./-]*|/[\w./-]*", data):
            return self.represent_scalar("tag:yaml.org,2002:str", escaped(data), style="'")
        return super().represent_data(data)


def _splits(dataset: Dataset) -> list[str]:
    table = [["Split", "Rows", "Clicks", "Click rate"]]
    for name in SPLITS:
        labels = getattr(dataset, name).labels
        clicks, rows = np.count_nonzero(labels), len(labels)
        title = "train (negatives sampled)" if name == "train" and dataset.logit_offset else name
        table.append([title, f"{rows:,}", f"{clicks:,}", f"{clicks / max(rows, 1):.2%}"])
    return aligned(table, left={0})


def _fields(dataset: Dataset) -> list[str]:
    table = [["Field", "Role", "Distinct", "Ids", "Missing", "Unseen", "AUC"]]
    for field in dataset.encoder.fields:
        counts = [f"{field.state['distinct']:,}", f"{field.vocab_size:,}"]
        shares = [f"{dataset.shares[field.name][key]:.1%}" for key in ("missing", "unseen")]
        table.append(
            [field.name, field.kind, *counts, *shares, f"{dataset.field_aucs[field.name]:.3f}"]
        )
    return aligned(table, left={0, 1})


def _memory(model_bytes: dict[str, int]) -> list[str]:
    rows = [[model, decimal(size)] for model, size in model_bytes.items()]
    return aligned([["Model", "Memory to train"], *rows], left={0})
