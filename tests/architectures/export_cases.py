"""`export_cases.py EXPORTER FOLDER [ARCHITECTURE...]` writes a case for `isorun check` for each architecture.

The first output is the framework's own. ONNX Runtime gives the others, such as caches, and all those of a file that is
quantised or that it too finds unfaithful to the framework. FOLDER/EXPORTER.json says what became of each.
"""

import importlib.util
import inspect
import json
import logging
import runpy
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import safetensors.torch
import tokenizers
import torch
import transformers
from architectures import ARCHITECTURES, VOCABULARY
from onnx import numpy_helper

TOLERANCE = 1e-3
# The length of the prompt that fills a decoder's cache before its second run.
CACHED = 9


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        options = {"use_cache": False} if "use_cache" in inspect.signature(self.model.forward).parameters else {}
        return self.model(**dict(zip(self.names, inputs, strict=True)), **options)[0]


def export_with_torch(model, samples, folder, dynamo):
    first, second = samples
    # A size is open where the two samples differ.
    axes = {
        name: {d: f"{name}_{d}" if d else "batch" for d in range(x.ndim) if x.shape[d] != second[name].shape[d]}
        for name, x in first.items()
    }
    shapes = (tuple(dict.fromkeys(open_axes, torch.export.Dim.AUTO) for open_axes in axes.values()),)
    sizes = {"dynamic_shapes": shapes, "verbose": False} if dynamo else {"dynamic_axes": axes}
    module = FirstOutput(model, list(first)).eval()
    torch.onnx.export(module, (*first.values(),), folder / "model.onnx", input_names=[*first], dynamo=dynamo, **sizes)


def export_with_optimum(model, architecture, folder, monolith=True):
    """A monolith gives its cache, and takes none."""
    from optimum.exporters.onnx import onnx_export_from_model

    task = "text-generation-with-past" if architecture.is_decoder else "feature-extraction"
    onnx_export_from_model(model, folder, task=task, monolith=monolith, do_validation=False)


def save_checkpoint(model, folder):
    """In the form in which such models are published."""
    if model.config.model_type == "qwen3_5_text":
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
        config = transformers.Qwen3_5Config(text_config=model.config.to_dict(), vision_config=vision)
        whole = transformers.Qwen3_5ForConditionalGeneration(config)
        whole.model.language_model, whole.lm_head = model.model, model.lm_head
        model = whole
    model.save_pretrained(folder)
    if model.config.model_type == "gpt_oss":
        tensors = safetensors.torch.load_file(folder / "model.safetensors")
        for name, experts in [(name, x) for name, x in tensors.items() if name.endswith(("up_proj", "down_proj"))]:
            blocks = (experts.shape[0], experts.shape[2], experts.shape[1] // 32)
            tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(121, 123, blocks, dtype=torch.uint8)
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    words = tokenizers.models.WordLevel({str(number): number for number in range(VOCABULARY)}, "0")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words)).save_pretrained(folder)


def with_older_rope_settings(make_rope_init):
    """The builder looks for Gemma 3's two bases where transformers 4 kept them."""

    def call(builder, config):
        if "sliding_attention" not in (getattr(config, "rope_parameters", None) or {}):
            return make_rope_init(builder, config)
        config.rope_local_base_freq = config.rope_parameters["sliding_attention"]["rope_theta"]
        builder.rope_attrs["theta"] = config.rope_parameters["full_attention"]["rope_theta"]

    return call


def export_with_genai(model, folder, precision, *options):
    home = Path(importlib.util.find_spec("onnxruntime_genai").origin).with_name("models")
    with tempfile.TemporaryDirectory() as saved, mock.patch("sys.path", [str(home), *sys.path]):
        save_checkpoint(model, Path(saved))
        base = importlib.import_module("builders.base").Model
        command = ["builder", "-i", saved, "-o", str(folder), "-p", precision, "-e", "cpu", "-c", f"{saved}/cache"]
        with (
            mock.patch("sys.argv", [*command, "--extra_options", "hf_token=false", *options]),
            mock.patch.object(base, "make_rope_init", with_older_rope_settings(base.make_rope_init)),
        ):
            runpy.run_path(str(home / "builder.py"), run_name="__main__")


EXPORTERS = {
    "dynamo": lambda model, kind, folder: export_with_torch(model, kind.samples(), folder, True),
    "torchscript": lambda model, kind, folder: export_with_torch(model, kind.samples(), folder, False),
    "optimum": export_with_optimum,
    "optimum_cached": lambda model, kind, folder: export_with_optimum(model, kind, folder, False),
    "genai_fp32": lambda model, kind, folder: export_with_genai(model, folder, "fp32"),
    "genai_int4": lambda model, kind, folder: export_with_genai(model, folder, "int4"),
    "genai_int4_unrounded": lambda model, kind, folder: export_with_genai(model, folder, "int4", "accuracy_level=1"),
}


def levels_that_round(model):
    """The attributes that let a runtime round activations to 8 bits."""
    return [
        each for node in model.graph.node for each in node.attribute if each.name == "accuracy_level" and each.i == 4
    ]


def open_reference(path, may_round=False):
    model = onnx.load(path)
    for level in [] if may_round else levels_that_round(model):
        level.i = 0
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def feed_for(reference, model, sample, start=0, cache=()):
    """The file's inputs for the tokens from `start` on. A cache that is not given is empty."""
    arrays = {name: x.numpy() for name, x in sample.items()}
    batch = len(next(iter(arrays.values())))
    if (ids := arrays.get("input_ids")) is not None:
        arrays |= {"token_type_ids": 0 * ids, "position_ids": np.indices(ids.shape)[1][:, start:]}
        arrays |= {"input_ids": ids[:, start:], "bbox": np.zeros((*ids.shape, 4), np.int64)}
        if "inputs_embeds" in {port.name for port in reference.get_inputs()}:
            arrays["inputs_embeds"] = model.get_input_embeddings()(sample["input_ids"][:, start:]).numpy()
    feed = {}
    for port in reference.get_inputs():
        if port.name in arrays:
            stretches = port.name == "position_ids" and len(port.shape) == 3
            feed[port.name] = np.stack([arrays[port.name]] * 3) if stretches else arrays[port.name]
        elif cache:
            feed[port.name] = cache[port.name.replace("past_key_values", "present").replace("past", "present")]
        else:
            sizes = [size_of(size, batch, model.config) for size in port.shape]
            feed[port.name] = np.zeros(sizes, np.float32)
    return feed


def size_of(size, batch, config):
    if isinstance(size, int):
        return size
    if "dim" in size:
        return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    # A cache that slides keeps its capacity. ONNX Runtime would leave any spare rows undefined.
    return batch if "batch" in size else config.sliding_window if "sliding" in size else 0


def runs_of(reference, model, architecture):
    """The inputs, ONNX Runtime's outputs and the framework's first output, for each sample."""
    names = [port.name for port in reference.get_outputs()]
    has_cache = any("past" in port.name for port in reference.get_inputs())
    for number, sample in enumerate(architecture.samples()):
        start, cache = 0, {}
        if has_cache and number == 1:
            prompt = feed_for(reference, model, {name: x[:, :CACHED] for name, x in sample.items()})
            start, cache = CACHED, dict(zip(names, reference.run(None, prompt), strict=True))
        feed = feed_for(reference, model, sample, start, cache)
        yield feed, reference.run(None, feed), FirstOutput(model, list(sample))(*sample.values()).numpy()[:, start:]


def is_close(got, want):
    return got.shape == want.shape and np.allclose(got, want, TOLERANCE, TOLERANCE * want.std())


def tolerances_of(path, runs):
    """For each output. Where the file lets a runtime round, isorun may lose about as much as ONNX Runtime does."""
    # The elements near zero carry the others' noise.
    tolerances = [{"atol": TOLERANCE * float(x.std())} for x in runs[0][1]]
    if not levels_that_round(onnx.load(path)):
        return tolerances
    rounding = open_reference(path, may_round=True)
    errors = [[abs(x - y) for x, y in zip(rounding.run(None, feed), exact, strict=True)] for feed, exact, _ in runs]
    for tolerance, *own in zip(tolerances, *errors, strict=True):
        tolerance["mean_atol"] = tolerance["atol"] + 1.25 * max(float(error.mean()) for error in own)
        tolerance["atol"] += 2 * max(float(error.max()) for error in own)
    return tolerances


def write_case(exporter, architecture, folder):
    """Says whose outputs the case holds."""
    EXPORTERS[exporter](architecture.build(), architecture, folder)
    model = architecture.build()
    with torch.no_grad():
        runs = list(runs_of(open_reference(folder / "model.onnx"), model, architecture))
    is_faithful = all(is_close(outputs[0], framework) for _, outputs, framework in runs)
    for number, (feed, outputs, framework) in enumerate(runs):
        outputs[0] = framework if is_faithful else outputs[0]
        (data := folder / f"test_data_set_{number}").mkdir()
        for role, arrays in ("input", feed.values()), ("output", outputs):
            for place, array in enumerate(arrays):
                (data / f"{role}_{place}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    tolerances = dict(enumerate(tolerances_of(folder / "model.onnx", runs)))
    (folder / "data.json").write_text(json.dumps({"rtol": TOLERANCE, "outputs": tolerances}))
    return "framework" if is_faithful else "onnxruntime"


def main(exporter, top, *names):
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    outcomes = {}
    for name in names or ARCHITECTURES:
        if exporter.startswith("genai") and not ARCHITECTURES[name].is_decoder:
            continue
        folder = Path(top, exporter, name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            outcomes[name] = write_case(exporter, ARCHITECTURES[name], folder)
        except Exception as error:
            shutil.rmtree(folder)
            outcomes[name] = f"no case: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
        Path(top, f"{exporter}.json").write_text(json.dumps(outcomes, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
