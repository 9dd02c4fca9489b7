from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from ctrbench import experiment, load
from ctrbench.config.compose import Configs
from ctrbench.config.schema import Rule
from ctrbench.data.dataset import prepare
from ctrbench.models.build import build_model
from ctrbench.training import setup
from ctrbench.training.loop import Trainer
from ctrbench.training.probe import probe

MODELS = Configs(None).options("model")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("model", "rule"),
    [*((m, "auto") for m in MODELS), *(("xdeepfm", rule) for rule in get_args(Rule))],
)
def test_a_step_stays_on_the_device_and_reads_nothing_back(trainer_for, settings_for, model, rule):
    """Fake tensors refuse to mix devices, and to give a value or a shape that depends on data.

    Their device here is `meta`, since autograd's CUDA thread needs a build of torch with CUDA.
    """
    words = f"optimizer={rule}", "optimizer.clip_norm=1", "trainer.average=1"
    dataset, real = prepare(settings_for().data), trainer_for(model=model)
    settings = setup.resolved(settings_for(*words, model=model), dataset)
    behaviour = probe(settings.model, dataset.encoder.feature_dict, has_values=True)
    device = torch.device("meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        with device:
            module = build_model(settings.model, dataset.encoder.feature_dict)
        trainer = Trainer(
            module, behaviour, replace(real.loader, device=device), real.valid, settings
        )
        loss = trainer.step(next(trainer.loader.batches(0)))
    assert (loss.device, trainer.progress.step) == (device, 1)


@needs_cuda
@pytest.mark.parametrize("rule", get_args(Rule))
@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_cuda_trains_like_the_cpu(trainer_for, model, rule):
    words = f"optimizer={rule}", *(["model.dropout=0"] if model == "xdeepfm" else [])
    cpu, gpu = (trainer_for(*words, f"device={d}", model=model) for d in ("cpu", "cuda"))
    for trainer in (cpu, gpu):
        trainer.fit()
    np.testing.assert_allclose(gpu.logits(gpu.valid), cpu.logits(cpu.valid), atol=5e-3)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "tf32", "bf16"])
def test_a_cuda_step_does_not_wait_for_the_gpu(trainer_for, precision):
    trainer = trainer_for("device=cuda", f"trainer.precision={precision}")
    batches = trainer.loader.batches(0)
    trainer.step(next(batches))
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(next(batches))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_cuda
def test_a_run_from_a_gpu_opens_on_the_cpu(settings_for, tmp_path):
    import pandas as pd

    settings = settings_for("device=cuda")
    folder = experiment.run(settings, tmp_path)
    assert np.isfinite(
        load(folder.path, device="cpu").predict(pd.read_csv(settings.data.path))
    ).all()
