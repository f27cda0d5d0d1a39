"""What a call costs on an NVIDIA GPU when its kernel is next to nothing, beside PyTorch's ways to run the same.

The rows take turns in rounds, and each figure is the best round's median. Needs PyTorch with CUDA.
"""

import statistics
import time
from collections.abc import Callable

import onnx
import torch

import isorun

ONE_NODE = '<ir_version: 10, opset_import: ["" : 21]> g (float[64, 64] x) => (float[64, 64] y) { y = Relu(x) }'
ROUNDS = 5
CALLS = 300


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    torch.cuda.synchronize()
    return statistics.median(times)


def make_calls() -> dict[str, Callable[[], object]]:
    x, stream, graph = torch.ones(64, 64, device="cuda"), torch.cuda.current_stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.relu()
    session = isorun.InferenceSession(onnx.parser.parse_model(ONE_NODE), device="cuda")
    feed, on_host = {"x": x}, {"x": x.cpu().numpy()}
    resident = {"x": session.run_on_device(None, feed)[0]}
    return {
        "PyTorch: replay a CUDA graph, and wait": lambda: (graph.replay(), stream.synchronize()),
        "PyTorch: the eager operator, and wait": lambda: (x.relu(), stream.synchronize()),
        "`run_on_device` of PyTorch's tensor": lambda: session.run_on_device(None, feed),
        "`run_on_device` of isorun's tensor": lambda: session.run_on_device(None, resident),
        "`run_on_device` on a stream, with no wait": lambda: session.run_on_device(None, feed, stream=0),
        "`run` of an array, with both copies": lambda: session.run(None, on_host),
    }


def report(calls: dict[str, Callable[[], object]]) -> None:
    rounds = [[median_seconds(call) for call in calls.values()] for _ in range(ROUNDS)]
    print("| Relu of f32[64,64] | µs |\n| --- | --- |")
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {min(times) * 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    report(make_calls())
