"""optimum's ORTModel classes give PyTorch's answers with isorun as their execution provider."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from folders import BUILD, ROOT
from plugin import needs_plugin

# It needs an older transformers than the other tests.
OPTIMUM = ROOT / "build/optimum"

pytestmark = [
    pytest.mark.long,
    needs_plugin,
    pytest.mark.skipif(not OPTIMUM.is_dir(), reason="needs the packages of scripts/requirements-optimum.txt"),
]


@pytest.fixture
def answers(tmp_path):
    def run(task):
        environment = os.environ | {
            "PYTHONPATH": f"{BUILD / 'python'}:{OPTIMUM}",
            "ISORUN_CACHE_DIR": str(tmp_path / "cache"),
            "TMPDIR": str(tmp_path),
        }
        command = [sys.executable, Path(__file__).with_name("use_optimum.py"), task, tmp_path / "answers.npz"]
        subprocess.run(command, env=environment, cwd=tmp_path, check=True, timeout=1800)
        found = dict(np.load(tmp_path / "answers.npz"))
        error = np.abs(found["scores"] - found["expected_scores"]).max() / np.abs(found["expected_scores"]).max()
        print(f"{task}: the scores differ by {error:.2g} of the largest")
        assert error <= 1e-4
        return found

    return run


def test_a_reranker(answers):
    assert answers("reranker")["scores"].argmax() == 1


@pytest.mark.parametrize("task", ["whisper", "llama"])
def test_generating(answers, task):
    found = answers(task)
    assert len(found["scores"]) == 12
    np.testing.assert_array_equal(found["tokens"], found["expected_tokens"])
