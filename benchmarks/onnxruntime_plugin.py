"""Times isorun inside ONNX Runtime beside isorun alone, and checks the answers against ONNX Runtime's own.

The two take turns in short rounds, and each figure is the best round's. On one thread of the CPU it is CPU time.
It exits with 1 if an answer is wrong.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
import skeletons

import isorun

PROVIDER = "IsorunExecutionProvider"
SIZES = {"batch": 1, "seq": 128}
Feed = dict[str, np.ndarray[Any, Any]]
Action = Callable[[], object]


def plugin_session(model: Path, memory: Any, options: dict[str, str]) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices([memory], options)
    return onnxruntime.InferenceSession(model, settings, enable_fallback=False)


def offered(device: str) -> Any:
    name = device if device == "cpu" or ":" in device else f"{device}:0"
    for offer in onnxruntime.get_ep_devices():
        if offer.ep_name == PROVIDER and offer.ep_metadata["device"] == name:
            return offer
    sys.exit(f"the provider does not offer {name}")


def prepare(source: str, folder: Path) -> tuple[Path, Feed, list[Any]]:
    """The model's file, inputs for it, and the outputs that they should give."""
    is_case = Path(source).is_dir()
    model = Path(source, "model.onnx") if is_case else folder / f"{source}.onnx"
    if not is_case:
        onnx.save(skeletons.filled(source), model)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    feed = {}
    for place, port in enumerate(reference.get_inputs()):
        shape = [SIZES.get(size, size) for size in port.shape]
        if is_case:
            feed[port.name] = onnx.numpy_helper.to_array(onnx.load_tensor(f"{source}/test_data_set_0/input_{place}.pb"))
        elif port.type == "tensor(float)":
            feed[port.name] = random.random(shape, np.float32)
        else:
            feed[port.name] = random.integers(0, 30000, shape) if port.name == "input_ids" else np.ones(shape, np.int64)
    return model, feed, reference.run(None, feed)


def ways(model: Path, feed: Feed, device: str, threads: int) -> Iterator[tuple[str, Action, Action, list[Any]]]:
    """For each way to run: its name, the run alone, that through the provider, and the outputs of the latter."""
    options = {"threads": str(threads)}
    alone = isorun.InferenceSession(model, device=device, threads=threads)
    run_alone = functools.partial(alone.run, None, feed)
    on_host = plugin_session(model, offered("cpu"), options | {"device": device})
    yield "host memory", run_alone, functools.partial(on_host.run, None, feed), on_host.run(None, feed)
    if device == "cpu":
        return

    session = plugin_session(model, offered(device), options)
    yield "GPU memory, `run`", run_alone, functools.partial(session.run, None, feed), session.run(None, feed)

    kind, index = alone.device.split(":")[:2]
    vendor = offered(device).device.vendor_id
    binding, own_binding = session.io_binding(), alone.io_binding()
    for name, array in feed.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, "gpu", int(index), vendor))
        own_binding.bind_ortvalue_input(name, isorun.OrtValue.ortvalue_from_numpy(array, kind, int(index)))
    for port, array in zip(session.get_outputs(), run_alone(), strict=True):
        zeros = np.zeros_like(array)
        binding.bind_ortvalue_output(
            port.name, onnxruntime.OrtValue.ortvalue_from_numpy(zeros, "gpu", int(index), vendor)
        )
        own_binding.bind_ortvalue_output(port.name, isorun.OrtValue.ortvalue_from_numpy(zeros, kind, int(index)))
    run_bound = functools.partial(session.run_with_iobinding, binding)
    addresses = [value.data_ptr() for value in binding.get_outputs()]
    run_bound()
    if [value.data_ptr() for value in binding.get_outputs() if value.device_name() != "cpu"] != addresses:
        sys.exit("a bound output has left its place on the GPU")
    yield "GPU memory, bound", lambda: alone.run_with_iobinding(own_binding), run_bound, binding.copy_outputs_to_cpu()


def best_seconds(actions: list[Action], seconds: float, clock: Callable[[], float]) -> list[float]:
    best = [float("inf")] * len(actions)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 4 or time.perf_counter() < deadline:
        rounds += 1
        for place, action in enumerate(actions):
            # The first call of a round wakes the threads and fills the caches.
            action()
            start, calls = clock(), 0
            while (elapsed := clock() - start) < 0.003 or calls == 0:
                action()
                calls += 1
            best[place] = min(best[place], elapsed / calls)
    return best


def error_of(found: list[Any], expected: list[Any]) -> float:
    """The largest difference, as a share of its output's largest magnitude. It is NaN if any element is."""
    pairs = ((np.asarray(x, float), np.asarray(y, float)) for x, y in zip(found, expected, strict=True))
    return float(np.max([abs(x - y).max(initial=0) / (abs(y).max(initial=0) or 1) for x, y in pairs]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mobilenet_v2", "resnet50"], help="skeletons' names, or cases")
    parser.add_argument("-d", "--devices", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.3, help="for timing each row")
    parser.add_argument("--tolerance", type=float, default=1e-3)
    arguments = parser.parse_args()

    onnxruntime.register_execution_provider_library(PROVIDER, isorun.onnxruntime_plugin_path())
    print(f"| model | device | tensors | alone, µs | in ONNX Runtime {onnxruntime.__version__} | ratio | error |")
    print("| --- " * 7 + "|")
    is_right = True
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("ISORUN_CACHE_DIR", folder)
        for source in arguments.models:
            model, feed, expected = prepare(source, Path(folder))
            for device in arguments.devices.split(","):
                clock = time.thread_time if device == "cpu" and arguments.threads == 1 else time.perf_counter
                for way, run_alone, run_inside, found in ways(model, feed, device, arguments.threads):
                    error = error_of(found, expected)
                    is_right &= error <= arguments.tolerance
                    alone, inside = best_seconds([run_alone, run_inside], arguments.seconds, clock)
                    times = f"{alone * 1e6:.0f} | {inside * 1e6:.0f} | {inside / alone:.2f}"
                    print(f"| {Path(source).name} | {device} | {way} | {times} | {error:.0e} |", flush=True)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
