"""Several processes, on gloo over the loopback interface."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ctrbench.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


@pytest.mark.parametrize("model", ["model=ffm", "model.dropout=0"])
def test_two_ranks_equal_one(command, log, port, model):
    # 1,025 training rows: in the last batch of an epoch, one rank has no row.
    words = [*log, model, "trainer.epochs=2", "trainer.batch_size=128"]
    # Adaptive or long steps on the DNN would blow the rounding of a near-zero gradient up.
    words += ["optimizer=sgd", "optimizer.lr=0.05", "optimizer.table_rule=adagrad"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "ctrbench"]
    done = subprocess.run([*torchrun, *words], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved in") == 1
    command(*words, "outputs=alone")
    two, one = (RunFolder(*Path(parent).iterdir()) for parent in ("outputs", "alone"))
    assert (two.result["processes"], two.result["metrics"]["test"]["rows"]) == (2, 128)
    torch.testing.assert_close(load_file(two.weights), load_file(one.weights), rtol=0, atol=1e-5)
    np.testing.assert_allclose(*(run.predictions("test")["logit"] for run in (two, one)), atol=1e-5)


def test_a_rank_that_dies_ends_the_run_with_a_message(log, port, tmp_path):
    words = [
        *log,
        "model=lr",
        "trainer.epochs=99999",
        "trainer.patience=99999",
        f"outputs={tmp_path}",
    ]
    team = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    first, second = (
        subprocess.Popen(
            [sys.executable, "-m", "ctrbench", *words],
            env=team | {"RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    )
    try:
        while not list(tmp_path.glob("*/history.json")) and first.poll() is None:
            time.sleep(0.05)
        second.kill()
        message = first.communicate(timeout=60)[1]
    finally:
        first.kill()
        second.kill()
        second.communicate()
    assert first.returncode == 1
    assert "another process of this run died" in message and "Traceback" not in message
    assert RunFolder(*tmp_path.iterdir()).result["status"] == "failed"
