import pytest
from tiny_decoder import TinyDecoder

import isorun


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """It lasts for all the tests, since many load one model."""
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "language-model-cache"))


@pytest.fixture(params=["cpu", "sim:sm_90a", "vulkan", "cuda"])
def device(request):
    if not any(found.id.startswith(request.param.partition(":")[0]) for found in isorun.devices()):
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture(scope="session")
def decoder():
    return TinyDecoder()


@pytest.fixture(scope="session")
def gguf_file(decoder, tmp_path_factory):
    return decoder.write_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf")
