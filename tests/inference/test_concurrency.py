"""Forks and threads in a user's program. Each runs in its own process, which may hang or abort."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

START = """
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import torch

import ctrbench

run, frame = sys.argv[1], pd.read_csv(sys.argv[2], dtype=str, keep_default_na=False)
many = pd.concat([frame] * 30)  # enough for every kernel to share out its work
torch.set_num_threads(2)
model = ctrbench.load(run)

def predict(rows):
    return model.predict(rows)

def fit(seed):
    # Batch norm brings torch's own dropout, which draws from the process's generator.
    settings = {"model.batch_norm": True, "trainer.threads": 1 if seed == 1 else None}
    classifier = ctrbench.CTRClassifier(
        "dnn", epochs=2, batch_size=256, settings=settings, random_state=seed, device="cpu"
    )
    return classifier.fit(frame[["site", "ad", "price"]], frame.click).decision_function(frame)
"""


@pytest.fixture(params=["default", "workqueue"])
def program(request, train, test_file):
    run = train("model=deepfm", "trainer.epochs=1")

    def check(code):
        with subprocess.Popen(
            [sys.executable, "-c", START + code, run, test_file],
            env=os.environ | {"NUMBA_THREADING_LAYER": request.param, "NUMBA_NUM_THREADS": "2"},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                errors = process.communicate(timeout=180)[1]
            finally:
                with suppress(ProcessLookupError):  # its workers too
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, errors

    return check


def test_forked_workers_score_and_fit_as_their_parent_does(program):
    program("""
scores, fitted = predict(many), fit(2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    np.testing.assert_array_equal(pool.map_async(predict, [many] * 2).get(40), [scores] * 2)
    np.testing.assert_array_equal(pool.apply_async(fit, [2]).get(40), fitted)
np.testing.assert_array_equal(predict(many), scores)
""")


def test_threads_share_one_loaded_model(program):
    program("""
# Cells longer than any in training need a wider copy of the module.
batches = [many, many.assign(tags="k|l|m|n"), many[:9000].assign(tags="k|l|m|n"), many[:7]]
alone = list(map(predict, batches))
with ThreadPoolExecutor(4) as pool:
    for found, expected in zip(pool.map(predict, batches * 8), alone * 8):
        np.testing.assert_array_equal(found, expected)
""")


def test_fits_in_threads_disturb_neither_each_other_nor_torch(program):
    program("""
def state():
    with ThreadPoolExecutor(1) as pool:  # a new thread starts from the count that was set last
        in_new_thread = pool.submit(torch.get_num_threads).result()
    return torch.get_rng_state().tolist(), torch.get_num_threads(), in_new_thread

def work(seed):
    return fit(seed) if seed else ctrbench.load(run).predict(frame)

before, seeds = state(), [1, 2, 0, 3, 1, 0, 2]
together = joblib.Parallel(3, backend="threading")(map(joblib.delayed(work), seeds))
assert state() == before
np.testing.assert_array_equal(together, list(map(work, seeds)))
""")
