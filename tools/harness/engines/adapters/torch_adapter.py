"""PyTorch as an engine, on `cpu` or `cuda`, for a model that has a definition in Python.

The definition has weights of its own, so each answer comes with that of the plain module in f32, to be checked against.
"""

import functools
import importlib
import os
import sys
import time
from dataclasses import dataclass
from typing import Any

from conversions import from_array, to_array
from isorun_worker import Call, Compilation, Definition, DeviceError, Engine, Identity, Model, Value, serve

FLOAT_TYPES = {"f16": "float16", "bf16": "bfloat16"}
CALLS_BEFORE_CAPTURE = 3


@dataclass(frozen=True)
class Variant:
    # Of torch.compile; None to run eagerly, and with no CUDA graph.
    mode: str | None = "default"
    channels_last: bool = False


VARIANTS = {
    "torch": Variant(),
    # The adapter captures the whole call, so the compiler is to make no graphs itself.
    "torch-autotune": Variant("max-autotune-no-cudagraphs"),
    "torch-channels-last": Variant(channels_last=True),
    "torch-eager": Variant(None),
}


def build_module(definition: Definition) -> Any:
    folder, name = os.path.split(os.path.abspath(definition.file))
    if not os.path.isfile(definition.file):
        raise ValueError(f"{definition.file}: there is no such file")
    # The compiler looks modules up by name, so the file must be imported in the usual way.
    sys.path.insert(0, folder)
    built = getattr(importlib.import_module(name.removesuffix(".py")), definition.function)(definition.name)
    # Definitions often come with example inputs, which are not needed.
    return (built[0] if isinstance(built, tuple) else built).eval()


def tensors_in(outputs: Any) -> list[Any]:
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    if isinstance(outputs, tuple | list):
        return [tensor for output in outputs for tensor in tensors_in(output)]
    return [] if outputs is None else [outputs]


class Torch(Engine):
    def __init__(self, name: str, device: str, threads: int) -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError("PyTorch's devices are cpu and cuda")
        # A pool of compilers for each of many workers would fill the memory.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(threads, 4)))
        self.torch = torch = importlib.import_module("torch")
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("PyTorch finds no cuda device")
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        # cuDNN remembers its first choice for a convolution, so the search must be on before the plain run too.
        torch.backends.cudnn.benchmark = True
        importlib.import_module("torch._inductor.config").freezing = True  # type: ignore[attr-defined]
        self.variant = VARIANTS[name]
        self.device = device
        self.identity = Identity(
            name, torch.__version__, device, torch.cuda.get_device_name() if device == "cuda" else ""
        )
        self.examples: dict[str, Value] = {}
        self.plain: list[Any] = []
        self.call: Call = lambda: None

    def allow_tf32(self, allowed: bool) -> None:
        self.torch.backends.cuda.matmul.allow_tf32 = allowed
        self.torch.backends.cudnn.allow_tf32 = allowed

    def convert(self, module: Any, inputs: list[Any], precision: str) -> tuple[Any, list[Any]]:
        if precision in FLOAT_TYPES:
            dtype = getattr(self.torch, FLOAT_TYPES[precision])
            module = module.to(dtype)
            inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
        if self.variant.channels_last:
            layout = self.torch.channels_last
            module = module.to(memory_format=layout)
            inputs = [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in inputs]
        return module, inputs

    def load(self, model: Model) -> Compilation:
        if model.definition is None or model.examples is None:
            raise ValueError("PyTorch needs the model's definition: give `torch` in the suite, or --torch to bench")
        self.examples = model.examples
        module = build_module(model.definition).to(self.device)
        inputs = [self.torch.from_numpy(to_array(value)).to(self.device) for value in model.examples.values()]
        self.allow_tf32(False)
        self.plain = [output.cpu().clone() for output in tensors_in(module(*inputs))]
        self.allow_tf32(model.precision == "tf32")
        module, inputs = self.convert(module, inputs, model.precision)
        model.on_imported()

        start = time.perf_counter()
        if self.variant.mode is not None:
            module = self.torch.compile(module, mode=self.variant.mode, dynamic=False)
        call = functools.partial(module, *inputs)
        if self.device == "cpu":
            self.call = call
        else:
            self.call = self.waited_for(call) if self.variant.mode is None else self.captured(call)
        self.call()
        seconds = time.perf_counter() - start
        if self.device == "cuda":
            self.torch.cuda.empty_cache()
        return Compilation(seconds)

    def waited_for(self, call: Call) -> Call:
        synchronize = self.torch.cuda.synchronize

        def call_and_wait() -> object:
            outputs = call()
            synchronize()
            return outputs

        return call_and_wait

    def captured(self, call: Call) -> Call:
        cuda = self.torch.cuda
        # Compiling, tuning and lazy initialisation cannot be captured, so they happen first, on a side stream.
        stream = cuda.Stream()
        stream.wait_stream(cuda.current_stream())
        with cuda.stream(stream):
            for _ in range(CALLS_BEFORE_CAPTURE):
                call()
        cuda.synchronize()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            outputs = call()
        # The graph holds only the addresses of the weights and inputs.
        self.captured_call = call
        replay, synchronize = graph.replay, cuda.synchronize

        def replay_and_wait() -> object:
            replay()
            synchronize()
            return outputs

        return replay_and_wait

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        if inputs != self.examples:
            raise ValueError("this adapter runs only the inputs that it was loaded with")
        outputs = zip(tensors_in(self.call()), self.plain, strict=True)
        return [from_array(output.cpu().to(plain.dtype).numpy()) for output, plain in outputs]

    def expected(self) -> list[Value]:
        return [from_array(output.numpy()) for output in self.plain]

    def bind(self, inputs: dict[str, Value]) -> Call:
        return self.call

    def device_bytes(self) -> int:
        return int(self.torch.cuda.memory_reserved()) if self.device == "cuda" else 0


def main() -> None:
    serve(functools.partial(Torch, sys.argv[1] if len(sys.argv) > 1 else "torch"))


if __name__ == "__main__":
    main()
