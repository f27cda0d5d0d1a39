import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def torch():
    """Imported only by the tests that ask for it, which are long ones."""
    module = pytest.importorskip("torch")
    module.compiler.reset()
    module._dynamo.utils.counters.clear()
    module.manual_seed(0)
    return module
