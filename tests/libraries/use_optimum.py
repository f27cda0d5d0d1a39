"""Runs one of optimum's classes on ONNX Runtime with isorun as its only provider, and on PyTorch.

use_optimum.py TASK OUTPUT.npz
"""

import sys

import numpy as np
import onnxruntime as ort
import torch
import transformers
from optimum import onnxruntime as optimum

import isorun

PROVIDER = "IsorunExecutionProvider"


def load(kind, source):
    """ONNX Runtime may run no node itself."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model = kind.from_pretrained(source, export=True, session_options=options, provider=PROVIDER)
    assert model.providers[0] == PROVIDER
    return model


def reranker():
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    passages = ["Bread needs flour, water and time.", "About 3.7 million people live in Berlin.", "Berlin has museums."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    pairs = tokenizer(["How many people live in Berlin?"] * 3, passages, padding=True, return_tensors="pt")
    models = (
        load(optimum.ORTModelForSequenceClassification, name),
        transformers.AutoModelForSequenceClassification.from_pretrained(name),
    )
    return [{"scores": model(**pairs).logits.ravel()} for model in models]


def generated(model, **arguments):
    result = model.generate(**arguments, do_sample=False, return_dict_in_generate=True, output_logits=True)
    return {"tokens": result["sequences"], "scores": torch.stack(result["logits"])}


def whisper():
    name = "openai/whisper-tiny"
    processor = transformers.AutoProcessor.from_pretrained(name)
    # A rising tone, which Whisper puts some words to.
    seconds = np.arange(48000) / 16000
    sound = processor(np.sin(2000 * seconds**2), sampling_rate=16000, return_tensors="pt")
    models = (
        load(optimum.ORTModelForSpeechSeq2Seq, name),
        transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name),
    )
    return [generated(model, **sound, language="en", min_new_tokens=12, max_new_tokens=12) for model in models]


def llama():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    prompts = tokenizer(["The capital of France is", "Water boils at"], padding=True, return_tensors="pt")
    models = load(optimum.ORTModelForCausalLM, name), transformers.AutoModelForCausalLM.from_pretrained(name)
    return [generated(model, **prompts, min_new_tokens=12, max_new_tokens=12) for model in models]


if __name__ == "__main__":
    task, output = sys.argv[1:]
    ort.register_execution_provider_library(PROVIDER, isorun.onnxruntime_plugin_path())
    with torch.no_grad():
        found, expected = {"reranker": reranker, "whisper": whisper, "llama": llama}[task]()
    np.savez(output, **found, **{f"expected_{name}": value for name, value in expected.items()})
