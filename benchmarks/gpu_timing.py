"""What the GPU benchmarks share to put inputs on a device and to time work there."""

from collections.abc import Callable
from typing import Any

import onnx
import torch

import isorun

ELEMENT_TYPES = {
    torch.float32: onnx.TensorProto.FLOAT,
    torch.float16: onnx.TensorProto.FLOAT16,
    torch.bfloat16: onnx.TensorProto.BFLOAT16,
    torch.int64: onnx.TensorProto.INT64,
    torch.bool: onnx.TensorProto.BOOL,
}


def milliseconds(work: Callable[[], object], count: int = 10) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    work()
    # The GPU waits here while the host queues the work.
    torch.cuda._sleep(2_000_000)
    start.record()
    for _ in range(count):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / count


def copied_to(device: str, feed: dict[str, Any]) -> dict[str, Any]:
    """PyTorch's tensors as isorun's, in the memory of a device that cannot share them."""
    ports = [
        onnx.helper.make_tensor_value_info(name, ELEMENT_TYPES[x.dtype], list(x.shape)) for name, x in feed.items()
    ]
    graph = onnx.helper.make_graph([], "copy", ports, ports)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])
    copier = isorun.InferenceSession(model, device=device)
    return dict(zip(feed, copier.run_on_device(None, {name: x.cpu() for name, x in feed.items()}), strict=True))
