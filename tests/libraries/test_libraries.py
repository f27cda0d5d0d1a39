"""Libraries that are built on ONNX Runtime give its answers with isorun in its place."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import BUILD, ROOT
from huggingface_hub import hf_hub_download

# They need an older tokenizers than the other tests, so they have a folder of their own.
LIBRARIES = ROOT / "build/libraries"
SAMPLES = ROOT.parent / "shared/models"
SPEECH = SAMPLES / "sample_speech.wav"

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not LIBRARIES.is_dir(), reason="needs the packages of scripts/requirements-libraries.txt"),
]
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the sample pictures and speech")

# An encoder and decoder with a skip connection, and the inputs and outputs of U-2-Net.
SEGMENTER = """<ir_version: 10, opset_import: ["" : 17]>
g (float[1, 3, 320, 320] image) => (float[1, 1, 320, 320] mask) <float[4] twice = {1, 1, 2, 2}> {
  first = Conv<pads = [1, 1, 1, 1]>(image, w1)
  fine = Relu(first)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(fine)
  second = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(pooled, w2)
  coarse = Relu(second)
  grown = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(coarse, "", twice)
  both = Concat<axis = 1>(fine, grown)
  logits = Conv<pads = [1, 1, 1, 1]>(both, w3)
  mask = Sigmoid(logits)
}"""


@pytest.fixture
def agreed(tmp_path):
    """Gives isorun's answers. Those with no tolerance must be exactly ONNX Runtime's."""

    def use(engine, library, files):
        environment = os.environ | {
            "PYTHONPATH": f"{BUILD / 'python'}:{LIBRARIES}",
            "ISORUN_CACHE_DIR": str(tmp_path / "cache"),
            "U2NET_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }
        output = tmp_path / f"{engine}.npz"
        command = [sys.executable, Path(__file__).with_name("use_library.py"), engine, library, output, *files]
        subprocess.run(command, env=environment, cwd=tmp_path, check=True, timeout=900)
        return dict(np.load(output))

    def compare(library, *files, **tolerances):
        found, expected = use("isorun", library, files), use("onnxruntime", library, files)
        for name, value in expected.items():
            if name in tolerances:
                assert found[name].shape == value.shape
                error = np.abs(found[name].astype(float) - value).max()
                print(f"{library}: the {name} differ by {error:.2g}")
                assert error <= tolerances[name]
            else:
                np.testing.assert_array_equal(found[name], value, strict=True)
        return found

    return compare


@needs_samples
def test_rapidocr(agreed):
    assert any(agreed("rapidocr", SAMPLES / "sample_sign.png", scores=1e-4)["texts"])


def test_magika(agreed):
    files = [ROOT / "README.md", ROOT / "python/native.cpp", ROOT / "scripts/test.sh", __file__]
    assert list(agreed("magika", *files, scores=1e-5)["labels"]) == ["markdown", "cpp", "shell", "python"]


def test_fastembed(agreed):
    names = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"]
    paths = [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in names]
    guitar, shares, music, _ = agreed("fastembed", Path(paths[-1]).parent, vectors=1e-5)["vectors"]
    assert guitar @ music > guitar @ shares


@needs_samples
def test_rembg_with_a_model_of_random_weights(agreed, tmp_path):
    model, random = onnx.parser.parse_model(SEGMENTER), np.random.default_rng(0)
    for name, shape in {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (1, 16, 3, 3)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.15, shape).astype("f4"), name))
    onnx.save(model, tmp_path / "segmenter.onnx")
    pixels = agreed("rembg", SAMPLES / "sample_chelsea.png", tmp_path / "segmenter.onnx", pixels=1)["pixels"]
    assert np.ptp(pixels[..., 3]) > 200


def test_piper(agreed):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, _ = (hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json"))
    audio = agreed("piper", voice, audio=1e-3)["audio"]
    assert len(audio) > 22050 and audio.std() > 0.01


@needs_samples
@pytest.mark.skipif(not importlib.util.find_spec("silero_vad"), reason="needs scripts/requirements-long.txt")
def test_silero_vad(agreed):
    assert len(agreed("silero_vad", SPEECH, speech=1e-4)["spans"]) > 0


@needs_samples
def test_faster_whisper(agreed):
    assert len(agreed("faster_whisper", SPEECH, speech=1e-4)["spans"]) > 0
