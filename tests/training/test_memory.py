"""What `inspect` says that a run needs, against what the run's process then takes."""

import re
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest


def peak_private_memory(words):
    peak = 0
    with psutil.Popen([sys.executable, "-m", "ctrbench", *words], stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = run.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
        assert run.wait() == 0
    return peak


@pytest.mark.skipif(sys.platform != "linux", reason="the estimate was measured on Linux")
@pytest.mark.parametrize(
    "line",
    [
        "model=ffm model.embed_dim=128",
        "model=fm model.embed_dim=512 optimizer=adam optimizer.table_updates=dense",
        "model=dnn model.hidden_dim_list=[4000,4000]",
    ],
)
def test_inspect_gives_a_runs_peak_or_somewhat_more(command, monkeypatch, line):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    random, rows = np.random.default_rng(0), 4000
    columns = {f"c{n}": random.integers(10**6, size=rows) for n in range(10)}
    pd.DataFrame(columns | {"click": random.integers(2, size=rows)}).to_csv("log.csv", index=False)
    words = ["data=table", "data.path=log.csv", "data.label=click", "data.min_count=1"]
    words += [f"data.categorical=[{','.join(columns)}]", *line.split()]
    shown = command("inspect", *words).out
    size, unit = re.search(rf"^{line.split()[0][6:]} +([\d.]+) (.)B$", shown, re.M).groups()
    estimate = float(size) * {"M": 1e6, "G": 1e9}[unit]
    peak = peak_private_memory([*words, "trainer.epochs=1"])
    assert 0.9 * peak < estimate < 2 * peak
