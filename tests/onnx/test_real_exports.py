"""Models as people export and publish them, against ONNX Runtime. They are downloaded from huggingface.co.

The PyTorch exports also need `pip install torch transformers onnxscript`, and are skipped without them.
"""

from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.long


def download(repository, name):
    return Path(huggingface_hub.hf_hub_download(repository, name))


def assert_matches(isorun, path, inputs):
    """Each output must be within a thousandth of its own spread, as the elements near zero carry the others' noise."""
    expected = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
    for got, want in zip(isorun.run(path, inputs), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * want.std(), strict=True)
    return expected


def tokens(*shape):
    return np.random.default_rng(0).integers(1000, 20000, shape)


def test_sentence_embeddings(isorun):
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for shape in (1, 1), (3, 21):
        mask = np.ones(shape, np.int64)
        mask[1:, -4:] = 0
        assert_matches(isorun, path, {"input_ids": tokens(*shape), "attention_mask": mask, "token_type_ids": 0 * mask})


def test_speech_synthesis(isorun):
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    for length in 9, 40:
        no_noise = np.array([0, 1, 0], np.float32)
        phonemes = tokens(1, length) % 100 + 10
        assert_matches(isorun, path, {"input": phonemes, "input_lengths": np.array([length]), "scales": no_noise})


def export(module, inputs, dynamic_shapes, path):
    torch = pytest.importorskip("torch")
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(module.eval(), arguments, path, input_names=list(inputs), dynamic_shapes=dynamic_shapes)
    return path


def test_text_generation_with_a_cache(isorun, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, ids, past):
            cache = transformers.DynamicCache()
            for layer in range(past.shape[0]):
                cache.update(past[layer, 0], past[layer, 1], layer)
            logits = self.model(ids, past_key_values=cache).logits
            return logits, torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])

    example = {"ids": tokens(1, 3), "past": np.zeros((6, 2, 1, 12, 5, 64), np.float32)}
    path = export(Step(), example, ({1: "length"}, {4: "past_length"}), tmp_path / "distilgpt2.onnx")
    inputs = {"ids": tokens(1, 7), "past": example["past"][..., :0, :]}
    for _ in range(3):
        logits, past = assert_matches(isorun, path, inputs)
        inputs = {"ids": logits[:, -1:].argmax(-1), "past": past}


def test_speech_recognition(isorun, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

        def forward(self, features, ids):
            return self.model(features, decoder_input_ids=ids, use_cache=False).logits

    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    path = export(Logits(), {"features": features, "ids": tokens(1, 4)}, ({}, {1: "length"}), tmp_path / "whisper.onnx")
    for length in 1, 11:
        assert_matches(isorun, path, {"features": features, "ids": tokens(1, length)})
