"""Compiles one model with torch.compile, captures it in a CUDA graph, and times it on request.

Prints a line of JSON when ready. Then, for each repeat count read from standard input, prints a median in milliseconds.
It leaves the GPU idle in between.
"""

import argparse
import importlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from timing import median_ms


def build_model(file: Path, name: str) -> tuple[Any, Sequence[Any]]:
    sys.path.insert(0, str(file.parent))
    model, inputs = importlib.import_module(file.stem).build(name)
    return model.eval().cuda(), [x.cuda() for x in inputs]


def flatten(outputs: Any) -> Any:
    tensors = outputs if isinstance(outputs, tuple | list) else [outputs]
    return torch.cat([tensor.double().flatten() for tensor in tensors])


def capture(call: Callable[[], Any]) -> tuple[Any, Any]:
    """A CUDA graph of `call`, and the outputs that each replay overwrites."""
    # Compiling, tuning and lazy initialisation cannot be captured, so they happen first, on a side stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = call()
    return graph, outputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a Python file whose build(name) gives a module and its inputs")
    parser.add_argument("name")
    parser.add_argument("--precision", choices=["f32", "f16"], required=True)
    parser.add_argument("--mode", required=True, help="of torch.compile")
    arguments = parser.parse_args()

    # Whatever the libraries print must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch._inductor.config.freezing = True

    model, inputs = build_model(arguments.models, arguments.name)
    # cuDNN remembers its first choice for a convolution, so the search must be on before the eager run too.
    torch.backends.cudnn.benchmark = True
    exact = flatten(model(*inputs))
    if arguments.precision == "f16":
        model = model.half()
        inputs = [x.half() if x.is_floating_point() else x for x in inputs]
    compiled = torch.compile(model, mode=arguments.mode, dynamic=False)
    graph, outputs = capture(lambda: compiled(*inputs))

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    replay()
    ready = {
        "description": f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}",
        "input_shapes": [list(x.shape) for x in inputs],
        "relative_error": float((flatten(outputs) - exact).norm() / exact.norm()),
    }
    print(json.dumps(ready), file=replies)
    while line := sys.stdin.readline():
        print(json.dumps(median_ms(replay, int(line))), file=replies)


if __name__ == "__main__":
    main()
