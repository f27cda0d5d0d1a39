"""Writes a folder of starting inputs for each fuzzer, from the project's own tests: `make_seeds.py FOLDER`."""

import contextlib
import io
import json
import sys
import tempfile
import zipfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "differential"), str(TESTS / "language_models"), str(TESTS / "litert")]

from generator import generate  # noqa: E402
from litert_cases import FAMILIES, write_family  # noqa: E402
from tiny_decoder import TinyDecoder  # noqa: E402


def onnx_model(seed):
    return generate(seed).model.SerializeToString()


def onnx_models():
    """ONNX Runtime evaluates a graph as it grows, and some seeds crash it."""
    for seed in range(100):
        with ProcessPoolExecutor(1) as pool, contextlib.suppress(BrokenExecutor):
            yield pool.submit(onnx_model, seed).result()


def litert_models():
    with tempfile.TemporaryDirectory() as folder:
        for family in FAMILIES:
            write_family(family, Path(folder))
        return [path.read_bytes() for path in sorted(Path(folder).rglob("*.tflite"))]


def pytorch_programs():
    """Each graph alone, and each archive with no checksums, which would stop every change to it."""
    for path in sorted(TESTS.glob("pytorch/cases/*/*/model.pt2")):
        file = io.BytesIO()
        with zipfile.ZipFile(path) as archive, zipfile.ZipFile(file, "w") as copy:
            yield archive.read("model/models/model.json")
            for name in archive.namelist():
                copy.writestr(name, archive.read(name))
                copy.getinfo(name).CRC = 0
        yield file.getvalue()


def gguf_files():
    with tempfile.TemporaryDirectory() as folder:
        for kind, width, experts in ("F32", 8, 0), ("F16", 8, 3), ("Q4_0", 32, 0), ("Q8_0", 32, 2):
            decoder = TinyDecoder(1, width, width, 2, 1, 8, window=3, experts=experts, stop_token=1)
            yield decoder.write_gguf(Path(folder, "model.gguf"), lambda name, kind=kind: kind).read_bytes()


def checkpoints():
    """A config.json and a model.safetensors, with a zero byte between them."""
    lengths = {"factor": 2.0, "original_max_position_embeddings": 8}
    scalings = [
        {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4},
        {"rope_type": "yarn", "mscale": 1, "mscale_all_dim": 2},
        {"rope_type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4]},
    ]
    families = [
        {"model_type": name, "head_dim": 4} for name in ("gemma", "gemma2", "gemma3_text", "phi3", "qwen2", "qwen3")
    ]
    with tempfile.TemporaryDirectory() as name:
        for experts in 0, 2:
            for settings in *families, *({"rope_scaling": scaling | lengths} for scaling in scalings):
                decoder = TinyDecoder(1, 8, 8, 2, 1, 8, window=3, experts=experts, stop_token=1)
                folder = decoder.write_checkpoint(Path(name), np.float16, **settings)
                yield b"\0".join((folder / file).read_bytes() for file in ("config.json", "model.safetensors"))


def tensor_files():
    numbers = np.arange(6).reshape(2, 3)
    for array in numbers.astype("f4"), numbers.astype("?"), np.array([["a", "bé"], ["c", ""]]):
        yield onnx.numpy_helper.from_array(array, "x").SerializeToString()
        for save in np.save, np.savez, np.savez_compressed:
            for laid_out in array, array.T.astype(array.dtype.newbyteorder(">")):
                file = io.BytesIO()
                save(file, laid_out)
                yield file.getvalue()


def messages():
    tensor = {"name": "x", "kind": "tensor", "type": "f32", "shape": [2], "blob": 0}
    for value in tensor, {"name": "x", "kind": "sequence", "items": [tensor]}:
        yield json.dumps({"type": "run", "inputs": [value], "blobs": [8]}).encode() + b"\n" + bytes(8)


def main(folder):
    seeds = {
        "aten": pytorch_programs(),
        "checkpoint": checkpoints(),
        "gguf": gguf_files(),
        "litert": litert_models(),
        "message": messages(),
        "module": [path.read_bytes() for path in sorted(TESTS.glob("compatibility/*/*.isorun"))],
        "onnx": onnx_models(),
        "stablehlo": [path.read_bytes() for path in sorted(TESTS.glob("stablehlo/cases/*.mlir"))],
        "tensor_file": tensor_files(),
    }
    for reader, files in seeds.items():
        (folder / reader).mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(files):
            (folder / reader / f"seed_{number}").write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
