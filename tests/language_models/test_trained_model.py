"""SmolLM2 from the Hugging Face Hub: its text, its logits, and its perplexity in each format beside llama.cpp's."""

import copy
import ctypes
import importlib
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from conversion import names_of, reorder_pairs, write_gguf
from folders import BUILD, ROOT
from tiny_decoder import relative_error

import isorun

pytestmark = pytest.mark.long

# A machine with no network can name the checkpoint's folder.
MODEL = os.environ.get("ISORUN_TEST_CHECKPOINT", "HuggingFaceTB/SmolLM2-135M-Instruct")
FORMATS = [
    "F16",
    "BF16",
    "Q8_0",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K_M",
    "Q4_K_M",
    "Q5_K_M",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
]
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
LENGTH = 512


@pytest.fixture(params=["cpu", "vulkan", "cuda"])
def device(request):
    if not any(found.id.startswith(request.param) for found in isorun.devices()):
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture(scope="module")
def tokenizer():
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def model():
    return (
        pytest.importorskip("transformers")
        .AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
        .requires_grad_(False)
    )


@pytest.fixture(scope="module")
def tokens(tokenizer):
    """Prose that every Python has."""
    return tokenizer.encode(
        importlib.import_module("argparse").__doc__ + importlib.import_module("difflib").SequenceMatcher.__doc__
    )[:LENGTH]


@pytest.fixture(scope="module")
def whole_file(model, tokenizer, tmp_path_factory):
    return write_gguf(model, tmp_path_factory.mktemp("smollm") / "f32.gguf", tokenizer)


def logits_of(source, tokens, device):
    return isorun.InferenceSession(source, device=device, dims={"batch": 1}).run(None, {"input_ids": [tokens]})[0][0]


def expected_logits(model, tokens):
    return model(importlib.import_module("torch").tensor([tokens])).logits[0].numpy()


def perplexity(logits, tokens):
    shifted = logits[:-1] - logits[:-1].max(-1, keepdims=True)
    return np.exp(np.mean(np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(shifted)), tokens[1:]]))


def test_one_command_answers_and_chats(device):
    def ask(*options, lines=None):
        command = [sys.executable, "-m", "isorun.generate", MODEL, "-d", device, "-n", "24", *options]
        environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
        return subprocess.run(
            command, input=lines, env=environment, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    pytest.importorskip("transformers")
    assert "Paris" in ask("-p", QUESTION[0]["content"])
    assert "Ada" in ask(lines="My name is Ada.\nWhat is my name?\n").splitlines()[-1]


def test_logits_match(model, tokens, device):
    folder = (
        MODEL
        if Path(MODEL).is_dir()
        else Path(importlib.import_module("huggingface_hub").hf_hub_download(MODEL, "config.json")).parent
    )
    assert relative_error(logits_of(folder, tokens[:64], device), expected_logits(model, tokens[:64])) < (
        2e-5 if device == "cpu" else 3e-3
    )


def test_text_is_streamed_as_transformers_would_give_it_on_the_cpu(model, tokenizer, whole_file):
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")
    expected = model.generate(**prompt, max_new_tokens=40, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    answer = tokenizer.decode(expected, skip_special_tokens=True)
    for source in MODEL, whole_file:
        generator = isorun.TextGenerator(source)
        assert "".join(generator.generate(QUESTION, max_tokens=40)) == answer
        following = [*QUESTION, {"role": "assistant", "content": answer}, {"role": "user", "content": "And of Italy?"}]
        assert "Rome" in "".join(generator.generate(following, max_tokens=40))
        assert generator.reused_tokens >= prompt["input_ids"].shape[1] + len(expected) - 1
        # Each of these characters takes several tokens.
        texts = ["🦊 🐢 🦊 🐢 🦊 🐢 🦊 🐢", "One, two, three,"]
        first, second = map("".join, zip(*generator.generate(texts, max_tokens=12), strict=True))
        assert set(first) <= set(" 🦊🐢") and "🐢" in first and second.startswith(" four, five")


def quantize(llama_cpp, source, kind, path):
    settings = llama_cpp.llama_model_quantize_default_params()
    if kind == "MXFP4":
        # The quantiser gives this format only to experts.
        reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, "llama")
        for name, field in reader.fields.items():
            if not name.startswith(("GGUF.", "general.architecture")):
                writer.add_key_value(
                    name, field.contents(), field.types[0], field.types[-1] if len(field.types) > 1 else None
                )
        for tensor in reader.tensors:
            own = gguf.GGMLQuantizationType["MXFP4" if tensor.data.ndim > 1 else "F32"]
            writer.add_tensor(tensor.name, gguf.quantize(tensor.data, own), raw_dtype=own)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        return writer.close()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)) == 0


@pytest.fixture(scope="module", params=FORMATS)
def quantized(request, whole_file, model, tokens):
    """The file, the logits of its dequantised weights, and llama.cpp's perplexity."""
    llama_cpp, torch = map(pytest.importorskip, ["llama_cpp", "torch"])
    quantize(llama_cpp, whole_file, request.param, path := whole_file.with_name(f"{request.param}.gguf"))
    stored = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(path).tensors}
    rounded, (_, names) = copy.deepcopy(model), names_of(model)
    for name, parameter in rounded.named_parameters():
        x = stored[names[name]]
        parameter.copy_(
            torch.tensor(
                reorder_pairs(x, model.config.head_dim, False) if ".q_proj" in name or ".k_proj" in name else x
            )
        )
    # With 32 tokens at a time, a build that has BLAS would leave its own kernels, and compute in f32.
    peer = llama_cpp.Llama(
        str(path), n_ctx=LENGTH, n_batch=16, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False
    )
    peer.eval(tokens)
    yield path, expected_logits(rounded, tokens), peer.scores[: len(tokens)].copy()
    path.unlink()


def test_each_format(quantized, tokens, device):
    path, expected, peer = quantized
    logits = logits_of(path, tokens, device)
    error, peer_error = relative_error(logits, expected), relative_error(peer, expected)
    own, theirs = perplexity(logits, tokens), perplexity(peer, tokens)
    print(f"{path.stem} on {device}: error {error:.1e} ({peer_error:.1e}), perplexity {own:.3f} ({theirs:.3f})")
    # Only a CPU rounds activations to 8 bits, as llama.cpp does.
    assert error < (max(1.25 * peer_error, 3e-3) if device == "cpu" else 3e-3)
    assert own < 1.01 * theirs
