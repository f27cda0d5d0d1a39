"""Decoders from optimum and onnxruntime-genai generate the tokens that ONNX Runtime finds likeliest."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from folders import ROOT

import isorun

pytestmark = pytest.mark.long

ARCHITECTURES = ROOT / "tests/architectures"
OPTIMUM = ROOT / "build/optimum"
EXPORTS = {
    "optimum_cached": ["gpt2", "llama", "qwen3", "gemma2", "phi3"],
    "genai_fp32": ["llama", "qwen3", "gemma2", "phi3"],
    "genai_int4": ["llama", "qwen3"],
}
PROMPTS = [[5, 9, 77, 3, 101, 64, 8], [40, 41, 42, 43, 44, 45, 46]]


@pytest.fixture(scope="module", params=EXPORTS)
def exports(request, tmp_path_factory):
    pytest.importorskip("transformers")
    folder, exporter = tmp_path_factory.mktemp("exports"), request.param
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"} | (
        {"PYTHONPATH": str(OPTIMUM)} if exporter == "optimum_cached" else {}
    )
    subprocess.run(
        [sys.executable, ARCHITECTURES / "export_cases.py", exporter, folder, *EXPORTS[exporter]],
        env=environment,
        check=True,
    )
    return [folder / exporter / name for name in EXPORTS[exporter]]


def test_greedy_tokens(exports, device, monkeypatch):
    monkeypatch.syspath_prepend(ARCHITECTURES)
    cases, torch = importlib.import_module("export_cases"), importlib.import_module("torch")
    for folder in exports:
        reference, model = cases.open_reference(folder / "model.onnx"), cases.ARCHITECTURES[folder.name].build()
        generator = isorun.TextGenerator(folder, device, context=32)
        alone = list(generator.generate_tokens(PROMPTS[0][:3], max_tokens=8, stop_tokens=()))
        # Without positions, optimum's graphs cannot be told of padding.
        inputs = {port.name for port in reference.get_inputs()}
        can_pad = "position_ids" in inputs or folder.parent.name.startswith("genai")
        prompts = [PROMPTS[0], PROMPTS[1][: 2 if can_pad else None]]
        rows = zip(*generator.generate_tokens(prompts, max_tokens=8, stop_tokens=()), strict=True)
        for prompt, tokens in (PROMPTS[0][:3], alone), *zip(prompts, rows, strict=True):
            ids = torch.tensor([[*prompt, *tokens]])
            feed = cases.feed_for(reference, model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)})
            logits = reference.run(["logits"], feed)[0][0, len(prompt) - 1 : -1]
            slack = (0.1 if folder.parent.name.endswith("int4") else 1e-3) * logits.std()
            assert (logits.max(-1) - logits[np.arange(8), tokens]).max() <= slack, folder
