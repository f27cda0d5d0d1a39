"""Makes the skeletons in benchmarks/models: those that are named, or all.

The full-size ones need torch, torchvision and transformers. Quantised networks start from the float skeletons.
"""

import argparse
import importlib
import subprocess
import tempfile
from pathlib import Path

import onnx
import quantised_models
import small_models

HERE = Path(__file__).resolve().parent
OPSET = 17
# Exporters take sizes of 0 and 1 for constants.
EXAMPLE_BATCH = 2
EXAMPLE_LENGTH = 9


def export(name: str, path: Path) -> None:
    torch = importlib.import_module("torch")
    architectures = importlib.import_module("architectures")
    names = architectures.input_names(name)
    if names == ["image"]:
        axes, example = {0: "batch"}, torch.zeros(EXAMPLE_BATCH, *architectures.IMAGE_SHAPE)
    else:
        axes, example = {0: "batch", 1: "seq"}, torch.ones(EXAMPLE_BATCH, EXAMPLE_LENGTH, dtype=torch.int64)
    model = architectures.build(name)
    if names == ["input_ids"]:
        # With no mask, transformers looks for packed sequences, by an operator that the exporter lacks.
        model.model.register_forward_pre_hook(
            lambda _module, inputs, _keywords: (inputs, {"attention_mask": torch.ones_like(inputs[0])}),
            with_kwargs=True,
        )
    with torch.no_grad():
        # The exporter merges weights that are equal, as untrained biases and norms are.
        for weight in model.parameters():
            if weight.dim() == 1:
                weight += 0.02 * torch.randn_like(weight)
        torch.onnx.export(
            model,
            tuple(example.clone() for _ in names),
            path,
            input_names=names,
            output_names=["output"],
            dynamic_axes=dict.fromkeys([*names, "output"], axes),
            opset_version=OPSET,
            dynamo=False,
        )


def shorten_names(path: Path) -> None:
    """Exporters spell out the path of a module in each name, which is most of a skeleton."""
    model = onnx.load(path, "protobuf")
    graph = model.graph
    short = {"": ""} | {port.name: port.name for port in (*graph.input, *graph.output)}
    for weight in graph.initializer:
        weight.name = short.setdefault(weight.name, f"w{len(short)}")
    graph.ClearField("value_info")
    for node in graph.node:
        node.ClearField("name")
        for names in node.input, node.output:
            names[:] = [short.setdefault(name, f"v{len(short)}") for name in names]
    onnx.save(model, path, "protobuf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--isorun", default=HERE.parent / "build/release/bin/isorun")
    parser.add_argument("--output", type=Path, default=HERE / "models")
    arguments = parser.parse_args()
    if not arguments.names:
        architectures = importlib.import_module("architectures")
        arguments.names = [*small_models.GRAPHS, *architectures.CONVOLUTIONAL, *architectures.TRANSFORMERS]
        arguments.names += quantised_models.WRITERS

    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        skeleton = arguments.output / f"{name}.skeleton"
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.onnx"
            if name in small_models.GRAPHS:
                onnx.save(small_models.build(name, small_models.GRAPHS[name]), model)
            elif name in quantised_models.WRITERS:
                quantised_models.WRITERS[name](model)
            else:
                export(name, model)
            subprocess.run([arguments.isorun, "strip", model, "-o", skeleton], check=True)
        if name not in small_models.GRAPHS:
            shorten_names(skeleton)


if __name__ == "__main__":
    main()
