"""The example for Ray Data, on a cluster that it starts on loopback."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import onnxruntime
import pytest
from folders import BUILD, ROOT
from huggingface_hub import constants, hf_hub_download
from tokenizers import Tokenizer

pytestmark = pytest.mark.long

WORDS = ["rain", "station", "guitar", "shares", "summer", "quiet", "walk", "tea", "river", "letter", "window", "music"]
ROWS = 2000


def reference(texts):
    name = "Xenova/all-MiniLM-L6-v2"
    settings = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    settings.padding = None
    tokenizer, session = settings.compile(), onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"))
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        yield mean / np.linalg.norm(mean)


@pytest.fixture
def loopback(tmp_path):
    """The environment in which Ray starts a cluster of its own, and reaches no other host."""
    # Without this file, Ray asks the clouds' metadata services where it is, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield os.environ | {
            "PYTHONPATH": os.pathsep.join([str(BUILD / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]),
            "HOME": str(tmp_path),
            "HF_HUB_CACHE": constants.HF_HUB_CACHE,
            "HF_HUB_OFFLINE": "1",
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            # On any system, this makes 127.0.0.1 the node's address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_OVERRIDE_RESOURCES": '{"CPU": 4}',
        }


def test_killing_a_worker_loses_and_repeats_no_row(tmp_path, loopback):
    pytest.importorskip("ray")
    import psutil  # Ray brings it.
    import pyarrow
    from pyarrow import parquet

    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, random.integers(1, 16))) for _ in range(ROWS)]
    expected = list(reference(texts))
    source, destination = tmp_path / "source.parquet", tmp_path / "destination"
    parquet.write_table(pyarrow.table({"id": range(ROWS), "text": texts}), source)

    def busy_workers():
        for child in psutil.Process(driver.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "Embedder" in (title := " ".join(child.cmdline())) and ".submit" in title:
                    yield child

    command = [sys.executable, ROOT / "examples/python/embed_dataset.py", source, destination]
    with subprocess.Popen(command, env=loopback, cwd=tmp_path) as driver:
        try:
            deadline, workers = time.monotonic() + 600, set()
            while not (any(destination.glob("*.parquet")) and len(busy := list(busy_workers())) == 2):
                assert driver.poll() is None and time.monotonic() < deadline, "two workers were never at work"
                time.sleep(0.05)
            busy[0].kill()
            written = len(list(destination.glob("*.parquet")))
            while driver.poll() is None and time.monotonic() < deadline:
                workers.update(busy_workers())
                time.sleep(0.05)
            assert driver.poll() == 0
        finally:
            driver.terminate()

    files = len(list(destination.glob("*.parquet")))
    print(f"{written} of {files} files were written at the kill; {len(workers - set(busy))} new workers had work")
    assert written < files
    rows = parquet.read_table(destination).sort_by("id").to_pydict()
    assert (rows["id"], rows["text"]) == (list(range(ROWS)), texts)
    np.testing.assert_allclose(rows["embedding"], expected, rtol=0, atol=1e-5)
