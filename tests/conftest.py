import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTRBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CTRBENCH_REAL_DATA"):
        pytest.skip("CTRBENCH_REAL_DATA names no folder of real click logs")
    return Path(os.environ["CTRBENCH_REAL_DATA"]).resolve()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `ctrbench WORDS` in this process, in an empty folder: gives status, out and err."""
    from ctrbench.cli import main

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    monkeypatch.chdir(tmp_path)
    return run
