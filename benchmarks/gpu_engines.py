"""The engines that gpu_suite.py compares: isorun on a device, and PyTorch in one of its modes."""

import copy
import functools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from gpu_timing import copied_to, milliseconds
from torch import nn
from torch_modules import Call, tensors_in

import isorun

Figures = dict[str, Any]
# Each has torch.compile's mode, if it compiles, and says whether images have their channels last.
PEERS: dict[str, tuple[str | None, bool]] = {
    "eager": (None, False),
    "eager-channels-last": (None, True),
    "compile": ("default", False),
    "compile-channels-last": ("default", True),
    "autotune": ("max-autotune-no-cudagraphs", False),
}
FEWEST_CALLS = 2
PROFILED_RUNS = 2


class Engine:
    figures: Figures
    # Queues a call on PyTorch's current stream, if the engine can.
    enqueue: Callable[[], object] | None = None

    def call(self) -> object:
        """It ends when the results are ready."""
        raise NotImplementedError

    def warm_up(self) -> None:
        self.call()

    def time(self, seconds: float) -> None:
        """Adds a round, of which the best counts. A round's time is the median of its calls."""
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < FEWEST_CALLS:
            self.call()
            times.append(time.perf_counter() - start)
        self.figures["ms"] = min(statistics.median_low(times) * 1e3, self.figures.get("ms", float("inf")))

    def time_on_gpu(self, seconds: float) -> None:
        if self.enqueue is not None:
            count = max(1, min(10, int(seconds * 1e3 / self.figures["ms"])))
            self.figures["gpu_ms"] = milliseconds(self.enqueue, count)
            self.call()

    def finish(self) -> Figures:
        return self.figures


class Isorun(Engine):
    def __init__(self, model: bytes, device: str, trace_prefix: Path | None) -> None:
        options = isorun.SessionOptions()
        if trace_prefix is not None:
            options.enable_profiling, options.profile_file_prefix = True, str(trace_prefix)
        start, processor_start = time.perf_counter(), time.process_time()
        self.session = isorun.InferenceSession(model, options, device=device, cache=False)
        self.figures = {
            "compile_seconds": time.perf_counter() - start,
            "compile_cpu_seconds": time.process_time() - processor_start,
        }
        self.is_traced = trace_prefix is not None
        self.trace = ""
        self.feed: dict[str, Any] = {}

    def start(self, inputs: dict[str, Any]) -> list[Any]:
        """Gives the results of a first call, which counts as compiling, as it does for a peer."""
        feed = {port.name: inputs[port.name] for port in self.session.get_inputs()}
        kind = self.session.device.partition(":")[0]
        shares = all(x.device.type == kind for x in feed.values())
        self.feed = feed if shares else copied_to(self.session.device, feed)
        if kind == "cuda":
            self.enqueue = lambda: self.session.run_on_device(None, self.feed, stream=0)
        start = time.perf_counter()
        results = self.session.run_on_device(None, self.feed)
        self.figures["first_call_seconds"] = time.perf_counter() - start
        self.figures["compile_seconds"] += self.figures["first_call_seconds"]
        return [torch.from_dlpack(x) if kind == "cuda" else torch.from_numpy(x.numpy()) for x in results]

    def call(self) -> object:
        return self.session.run_on_device(None, self.feed)

    def warm_up(self) -> None:
        if self.is_traced:
            for _ in range(PROFILED_RUNS):
                self.call()
            self.trace = self.session.end_profiling()
        self.call()

    def finish(self) -> Figures:
        if self.trace:
            self.figures["kernels"] = kernels_in(json.loads(Path(self.trace).read_text(encoding="utf-8")))
        return self.figures


def kernels_in(events: list[Any]) -> list[Figures]:
    """Each kernel of a run, with its calls summed up, from the least times of the last runs in a timeline."""
    queues = {event["tid"] for event in events if event["ph"] == "M" and " queue " in event["args"]["name"]}
    runs: list[dict[tuple[str, ...], Figures]] = []
    for event in events:
        category, details = event.get("cat"), event["args"]
        is_on_queue = event["tid"] in queues
        if category == "run":
            runs.append({})
        elif category == "host call" or (category == "kernel" and is_on_queue == bool(queues)):
            nodes = details.get("nodes", [])
            empty = {"name": event["name"], "calls": 0, "ms": 0, "flops": 0, "bytes": 0, "nodes": nodes}
            kernel = runs[-1].setdefault((event["name"], *nodes), empty)
            for key, more in {"calls": 1, "ms": event["dur"] / 1e3, **details}.items():
                if key != "nodes":
                    kernel[key] += more
    return [
        kernel | {"ms": round(min(run.get(key, kernel)["ms"] for run in runs[-PROFILED_RUNS:]), 5)}
        for key, kernel in runs[-1].items()
    ]


def has_images(module: Any) -> bool:
    """Whether the order of channels may matter. A module that has weights of five axes as well cannot be converted."""
    kinds = {type(layer) for layer in module.modules()}
    return any(issubclass(kind, nn.Conv2d) for kind in kinds) and nn.Conv3d not in kinds


class Peer(Engine):
    def __init__(self, name: str, module: Any, inputs: list[Any], wants_graph: bool) -> None:
        mode, channels_last = PEERS[name]
        if channels_last:
            module = copy.deepcopy(module).to(memory_format=torch.channels_last)
            inputs = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
        self.work = module if mode is None else torch.compile(Call(module).eval(), mode=mode, dynamic=False)
        self.inputs, self.keeps_layout = inputs, channels_last
        self.figures = {"graph": False}
        self.stream = torch.cuda.current_stream() if inputs[0].is_cuda else None
        self.launch: Callable[[], object] = self.run
        start = time.perf_counter()
        self.results = self.run()
        if mode is not None:
            self.figures["compile_seconds"] = time.perf_counter() - start
        if self.stream is not None and wants_graph:
            self.capture()

    def run(self) -> list[Any]:
        """A result that is only a view of an input would cost nothing."""
        results = tensors_in(self.work(*self.inputs))
        return results if self.keeps_layout else [result.contiguous() for result in results]

    def capture(self) -> None:
        """Leaves the plain calls in place if the work cannot be captured."""
        graph, side = torch.cuda.CUDAGraph(), capturing_stream()
        # It is kept even if it stays empty, since its end may free the stream's workspace, which other graphs use.
        self.graph = graph
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            self.run()
            side.synchronize()
            graph.capture_begin(capture_error_mode="relaxed")
            # A wait would spoil the capture and PyTorch's state with it, so it is refused before it reaches the driver.
            torch.cuda.set_sync_debug_mode("error")
            try:
                results = self.run()
            except RuntimeError as error:
                if isinstance(error, torch.OutOfMemoryError):
                    raise
                self.figures["no_graph_because"] = str(error)[:200]
                return
            finally:
                torch.cuda.set_sync_debug_mode("default")
                graph.capture_end()
        graph.replay()
        self.results, self.figures["graph"] = results, True
        self.launch = self.enqueue = graph.replay

    def call(self) -> object:
        results = self.launch()
        if self.stream is not None:
            self.stream.synchronize()
        return results


@functools.cache
def capturing_stream() -> Any:
    """There is only one, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()
