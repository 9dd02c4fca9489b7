import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ctrbench import UserError, experiment
from ctrbench.runs.folder import RunFolder
from ctrbench.training.loop import Trainer

EVERYTHING = ["trainer.average=0.5", "trainer.lr_decay=0.5"]
DEEP = ["model.dropout=0.2", "model.batch_norm=true"]


def assert_same_run(folder, unbroken):
    assert folder.result["status"] == "done"
    assert folder.history == unbroken.history
    assert folder.weights.read_bytes() == unbroken.weights.read_bytes()


def interrupted(settings, parent, at_step):
    step = Trainer.step

    def until_then(trainer, batch):
        if trainer.progress.step == at_step:
            raise KeyboardInterrupt
        return step(trainer, batch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", until_then)
        experiment.run(settings, parent)
    return RunFolder(*parent.iterdir())


@pytest.mark.parametrize(("at_step", "saved_step"), [(2, 0), (7, 5), (20, 18)])
@pytest.mark.parametrize(
    ("model", "words"),
    [("xdeepfm", DEEP), ("ffm", []), ("ffm", ["optimizer=adam", "optimizer.table_updates=dense"])],
)
def test_a_resumed_run_equals_an_unbroken_one(
    settings_for, tmp_path, model, words, at_step, saved_step
):
    limits = "trainer.epochs=4", "trainer.evals_per_epoch=2", "trainer.patience=9"
    settings = settings_for(*EVERYTHING, *words, *limits, model=model)
    folder = interrupted(settings, tmp_path / "broken", at_step)
    assert folder.result["status"] == "interrupted"
    experiment.resume(folder)
    assert folder.result["resumed_from_step"] == saved_step
    assert_same_run(folder, experiment.run(settings, tmp_path / "unbroken"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_process_stopped_at_a_random_moment_resumes(command, log, stop):
    words = [*log, *EVERYTHING, *DEEP, "model.hidden_dim_list=[8]", "trainer.patience=999"]
    words += ["trainer.epochs=12", "trainer.batch_size=128", "trainer.evals_per_epoch=9"]
    with subprocess.Popen(
        [sys.executable, "-m", "ctrbench", *words], stderr=subprocess.DEVNULL
    ) as run:
        while not list(Path().glob("outputs/*/checkpoint.safetensors")) and run.poll() is None:
            time.sleep(0.005)
        time.sleep(random.Random(stop).uniform(0, 0.1))
        run.send_signal(stop)
    folder = RunFolder(*Path("outputs").iterdir())
    assert folder.result["status"] == "interrupted"
    assert command("resume", folder.path).status == 0
    command(*words, "outputs=unbroken")
    assert_same_run(folder, RunFolder(*Path("unbroken").iterdir()))


def test_changed_data_is_refused(settings_for, tmp_path):
    settings = settings_for(model="lr")
    settings = settings_for(f"data.path={shutil.copy(settings.data.path, tmp_path)}")
    folder = interrupted(settings, tmp_path / "run", 10)
    path = Path(settings.data.path)
    path.write_text(path.read_text().replace("s1,", "s2,", 1))
    with pytest.raises(UserError, match="data has changed"):
        experiment.resume(folder)


def test_a_damaged_checkpoint_is_named(settings_for, tmp_path):
    folder = interrupted(settings_for(model="lr"), tmp_path, 10)
    folder.checkpoint.write_bytes(folder.checkpoint.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"checkpoint\.safetensors is cut short.*delete it"):
        experiment.resume(folder)
