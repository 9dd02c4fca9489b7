from itertools import count

import numpy as np
import pandas as pd
import pytest
import yaml

from ctrbench.config import PACKAGED
from ctrbench.config.schema import DataSettings
from ctrbench.data.dataset import prepare
from ctrbench.data.prepare.build import Parent


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """A cache that no other test has used."""
    monkeypatch.setenv("CTRBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def config():
    """The settings of a packaged data config, with overrides."""

    def load(name, **overrides):
        packaged = yaml.safe_load((PACKAGED / "data" / f"{name}.yaml").read_text())
        paths = {key: str(value) for key, value in overrides.items() if key.endswith("path")}
        return DataSettings(**packaged | overrides | paths)

    return load


@pytest.fixture
def clicks():
    """300 synthetic rows with a column of every role."""
    random, rows = np.random.default_rng(0), 300
    minutes = pd.to_timedelta(np.sort(random.integers(0, 40 * 1440, rows)), "min")
    return pd.DataFrame(
        {
            "site": random.choice(["news", "sport", "café", "a b"], rows),
            "click": random.integers(0, 2, rows),
            "price": random.lognormal(5, 2, rows).round(2),
            "views": np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 60, rows)),
            "slot": random.integers(1, 4, rows),
            "mobile": random.random(rows) < 0.5,
            "seen": pd.Timestamp("2024-01-01") + minutes,
            "tags": random.choice(["a|b", "b", "", "a|b|c"], rows),
        }
    )


@pytest.fixture
def save(tmp_path):
    """Write a DataFrame as CSV, or text or bytes as they are, to a new file."""
    numbers = count()

    def write(content, name=None):
        path = tmp_path / (name or f"rows{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(save):
    """Prepare a path, or content that `save` takes."""

    def prepared(source, parent=None, **settings):
        path = save(source) if isinstance(source, pd.DataFrame | str | bytes) else source
        paths = {key: str(value) for key, value in settings.items() if key.endswith("_path")}
        return prepare(
            DataSettings(**{"path": str(path), "label": "click"} | settings | paths),
            parent and Parent(parent, None),
        )

    return prepared


@pytest.fixture
def assert_same():
    def check(one, other):
        features = [list(data.encoder.feature_dict.values()) for data in (one, other)]
        assert features[0] == features[1]
        for split in ("train", "valid", "test"):
            for array in ("ids", "values", "labels"):
                got = [getattr(getattr(data, split), array) for data in (one, other)]
                np.testing.assert_array_equal(*got, strict=True)

    return check
