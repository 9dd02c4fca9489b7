"""What `ctrbench inspect` shows: the splits, the fields, memory, findings and the schema."""

import io
import re
from dataclasses import asdict

import numpy as np
import yaml
from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from ctrbench.data.dataset import Dataset
from ctrbench.data.prepare.splitting import SPLITS
from ctrbench.data.schema import DataSettings
from ctrbench.data.settings import follow_size


def report(dataset: Dataset, model_bytes: dict[str, int]) -> str:
    """Plain text, to be printed as it is. `model_bytes` is what training each model would need."""
    memory = _table("Model", "Memory to train")
    for model, size in model_bytes.items():
        memory.add_row(model, decimal(size))
    dropped = [f"Left out: {name} ({why})" for name, why in dataset.encoder.dropped.items()]
    legend = "Distinct: values in the training rows. Unseen: test rows whose value has no token."
    findings = [f"Warning: {finding}" for finding in dataset.findings]
    sections = [
        dataset.name,
        _plain(_splits(dataset)),
        _plain(_fields(dataset)),
        "\n".join([legend, *dropped]),
        *([_plain(memory)] if model_bytes else []),
        "\n".join(findings) or "No suspected leak, and no rows shared between splits.",
        schema_yaml(dataset),
    ]
    return "\n\n".join(sections)


def schema_yaml(dataset: Dataset) -> str:
    """The settings that differ from their defaults, as a data config."""
    # What merely follows the number of rows should go on doing so for a larger file.
    plain, sized = DataSettings(), follow_size(DataSettings(), len(dataset.train))
    chosen = {
        key: value
        for key, value in asdict(dataset.settings).items()
        if key == "name" or value not in (getattr(plain, key), getattr(sized, key))
    }
    text = yaml.dump(chosen, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=96)
    return f"# Save as conf/data/NAME.yaml, then run with data=NAME\n{text.rstrip()}"


class _Dumper(yaml.SafeDumper):
    """Lists on one line, and users' text in a form that OmegaConf reads back as the same text."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and not re.fullmatch(r"[^\W\d][\w./-]*|/[\w./-]*", data):
            escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", data)
            return self.represent_scalar("tag:yaml.org,2002:str", escaped, style="'")
        return super().represent_data(data)


def _splits(dataset: Dataset) -> Table:
    table = _table("Split", "Rows", "Clicks", "Click rate")
    for name in SPLITS:
        labels = getattr(dataset, name).labels
        clicks, rows = np.count_nonzero(labels), len(labels)
        title = "train (negatives sampled)" if name == "train" and dataset.logit_offset else name
        table.add_row(title, f"{rows:,}", f"{clicks:,}", f"{clicks / max(rows, 1):.2%}")
    return table


def _fields(dataset: Dataset) -> Table:
    table = _table("Field", "Role", "Distinct", "Ids", "Missing", "Unseen", left=2)
    for field in dataset.encoder.fields:
        shares = dataset.shares[field.name]
        table.add_row(
            field.name,
            field.kind,
            f"{field.state['distinct']:,}",
            f"{field.feature['vocab_size']:,}",
            f"{shares['missing']:.1%}",
            f"{shares['unseen']:.1%}",
        )
    return table


def _table(*titles: str, left: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, title in enumerate(titles):
        table.add_column(title, justify="left" if at < left else "right", overflow="fold")
    return table


def _plain(table: Table) -> str:
    text = io.StringIO()
    Console(file=text, width=100, markup=False, emoji=False, color_system=None).print(table)
    return text.getvalue().rstrip()
