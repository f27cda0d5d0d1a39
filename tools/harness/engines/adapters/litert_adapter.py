"""LiteRT as an engine: `litert`, which is XNNPACK where that serves, or `litert/reference` for the reference kernels.

It needs the package ai-edge-litert.
"""

import importlib
from typing import Any

from conversions import TYPES_BY_NUMPY_NAME, to_array
from isorun_worker import Call, Compilation, Engine, Identity, Model, Port, Tensor, Value, serve

# Each device's set of kernels, and its description.
KERNELS = {"cpu": ("AUTO", "XNNPACK"), "reference": ("BUILTIN_REF", "reference kernels")}


class LiteRt(Engine):
    def __init__(self, device: str, threads: int) -> None:
        # Imported late, so that their absence is reported through the protocol.
        self.litert = importlib.import_module("ai_edge_litert.interpreter")
        self.numpy = importlib.import_module("numpy")
        if device not in KERNELS:
            raise ValueError(f"LiteRT's devices are {' and '.join(KERNELS)}")
        kernels, description = KERNELS[device]
        self.kernels = getattr(self.litert.OpResolverType, kernels)
        self.threads = threads
        self.source: dict[str, Any] = {}
        self.interpreter: Any = None
        self.has_run = False
        self.identity = Identity("litert", importlib.import_module("ai_edge_litert").__version__, "cpu", description)

    def load(self, model: Model) -> Compilation:
        if model.precision != "model":
            raise ValueError("LiteRT computes only in the model's own precision")
        self.source = {"model_path": model.path} if model.contents is None else {"model_content": model.contents}
        self.start()
        ports = self.interpreter.get_input_details()
        return Compilation(
            inputs=[Port(p["name"], self.type_of(p["dtype"]), p["shape_signature"].tolist()) for p in ports]
        )

    def start(self) -> None:
        self.interpreter = self.litert.Interpreter(
            **self.source, num_threads=self.threads, experimental_op_resolver_type=self.kernels
        )
        self.interpreter.allocate_tensors()
        self.has_run = False

    def type_of(self, dtype: Any) -> str:
        return TYPES_BY_NUMPY_NAME.get(self.numpy.dtype(dtype).name, "")

    def bind(self, inputs: dict[str, Value]) -> Call:
        interpreter = self.interpreter
        ports = interpreter.get_input_details()
        if missing := [port["name"] for port in ports if port["name"] not in inputs]:
            raise ValueError(f"missing inputs: {', '.join(missing)}")
        arrays = {port["index"]: to_array(inputs[port["name"]]) for port in ports}
        resized = [port["index"] for port in ports if tuple(port["shape"]) != arrays[port["index"]].shape]
        for index in resized:
            interpreter.resize_tensor_input(index, arrays[index].shape)
        if resized:
            interpreter.allocate_tensors()
        for index, array in arrays.items():
            interpreter.set_tensor(index, array)
        invoke: Call = interpreter.invoke
        return invoke

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        # Only a new interpreter has its resource variables at their initial values.
        if self.has_run:
            self.start()
        self.has_run = True
        self.bind(inputs)()
        arrays = [self.interpreter.get_tensor(port["index"]) for port in self.interpreter.get_output_details()]
        return [Tensor(self.type_of(array.dtype), list(array.shape), array.tobytes()) for array in arrays]


def main() -> None:
    serve(LiteRt)


if __name__ == "__main__":
    main()
