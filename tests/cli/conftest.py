import pytest

from ctrbench.data.synthetic import write_criteo


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Settings under which a run takes a fraction of a second."""
    path = tmp_path_factory.mktemp("quick") / "clicks.txt"
    write_criteo(path, 1500)
    return [f"data.path={path}", "trainer.epochs=1", "trainer.batch_size=256", "device=cpu"]
