"""The commands take a language model as they take any other."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from folders import BUILD, COMMAND
from onnx_decoders import write_onnx
from tiny_decoder import TinyDecoder, relative_error

TOKENS = [3, 141, 59, 26, 53]
BRIEF = ["--rounds", "1", "--seconds", "0.002", "--threads", "1", "--json", "results.json"]


@pytest.fixture
def call(tmp_path):
    def run(*command, code=0):
        environment = {**os.environ, "PYTHONPATH": str(BUILD / "python"), "ISORUN_PYTHON": sys.executable}
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture(params=["gguf", "checkpoint"])
def model(request, decoder, gguf_file, tmp_path):
    return gguf_file if request.param == "gguf" else decoder.write_checkpoint(tmp_path / "checkpoint", shards=2)


def measurements(folder):
    return {
        (each["id"].split("/", 1)[1], each["engine"]): each
        for each in json.loads((folder / "results.json").read_text())["measurements"]
    }


def test_run_compile_and_the_runtime(model, decoder, call, tmp_path):
    np.save(tmp_path / "tokens.npy", [TOKENS])
    call(COMMAND, "run", model, "-i", "tokens.npy", "-o", "direct")
    call(COMMAND, "compile", model, "--entry", "main", "-o", "model.isorun", "--weights-out", "weights.safetensors")
    call(
        BUILD / "bin/isorun-rt",
        "run",
        "model.isorun",
        "--weights",
        "weights.safetensors",
        "-i",
        "tokens.npy",
        "-o",
        "compiled",
    )
    for folder in "direct", "compiled":
        assert relative_error(np.load(tmp_path / folder / "output_0.npy")[0], decoder.logits(TOKENS)) < 1e-5
    assert "generation.cache" in call(COMMAND, "inspect", model)


def test_check(model, call):
    assert "2 of 2 results as expected" in call(COMMAND, "check", model, "-d", "cpu,sim")


def test_no_output_replaces_a_file_of_the_model(decoder, call, tmp_path):
    folder = decoder.write_checkpoint(tmp_path / "checkpoint")
    before = {path: path.read_bytes() for path in [*folder.iterdir(), decoder.write_gguf(tmp_path / "model.gguf")]}
    for path in before:
        call(COMMAND, "compile", folder, "-o", path, code=2)
        call(COMMAND, "compile", folder, "-o", "model.isorun", "--weights-out", path, code=2)
        call(COMMAND, "run", folder, "--json", path, code=2)
    assert {path: path.read_bytes() for path in before} == before


def test_bench_gives_tokens_a_second_and_the_share_of_bandwidth(decoder, gguf_file, call, tmp_path):
    text = call(COMMAND, "bench", gguf_file, *BRIEF)
    assert "tokens/s" in text and "measured bandwidth" in text
    short, long, prompt = (
        measurements(tmp_path)[f"cpu/threads=1/{size}", "isorun"]["generation"]
        for size in ("context=128", "context=2048", "prompt=512")
    )
    assert (short["tokens"], prompt["tokens"], prompt["bytes"]) == (1, 512, 0)
    weights = sum(x.nbytes for name, x in decoder.weights.items() if name != "token_embd")
    cache = 2 * decoder.layers * decoder.kv_heads * decoder.head * 4
    for figures, context in (short, 128), (long, 2048):
        assert figures["bytes"] == weights + context * cache
        assert figures["peak_bandwidth"] > 0


def test_bench_takes_an_onnx_decoder_and_a_batch(decoder, call, tmp_path):
    model = write_onnx(decoder, tmp_path / "decoder.onnx", "grouped")
    call(COMMAND, "bench", model, "--prompt", "10", "--dim", "batch=3", *BRIEF)
    assert measurements(tmp_path)["cpu/threads=1/batch=3/prompt=10", "isorun"]["generation"]["tokens"] == 30
    assert "give a number of tokens" in call(COMMAND, "bench", model, "--context", "0", code=2)


@pytest.mark.long
@pytest.mark.parametrize("batch", [1, 3])
def test_bench_sets_llama_cpp_beside_isorun(batch, call, tmp_path):
    if not importlib.util.find_spec("llama_cpp"):
        pytest.skip("it needs the packages of scripts/requirements-long.txt")
    model = TinyDecoder(width=256, inner=256).write_gguf(tmp_path / "tiny.gguf", lambda name: "F16")
    call(
        COMMAND,
        "bench",
        model,
        "--context",
        "40",
        "--prompt",
        "30",
        "--dim",
        f"batch={batch}",
        "--vs",
        "llama.cpp",
        *BRIEF,
    )
    for size in "context=40", "prompt=30":
        peer = measurements(tmp_path)[f"cpu/threads=1/batch={batch}/{size}", "llama.cpp"]
        assert peer["runs"][0]["calls"] > 0 and 0 < peer["error"] < 5e-3


def test_generate_says_what_is_missing(gguf_file, call):
    command = [sys.executable, "-m", "isorun.generate", "-p", "Hello"]
    assert "absent.gguf: cannot open" in call(*command, "models/absent.gguf", code=2)
    advice = "name one with `tokenizer`" if importlib.util.find_spec("transformers") else 'pip install "isorun[text]"'
    assert advice in call(*command, gguf_file, code=2)
