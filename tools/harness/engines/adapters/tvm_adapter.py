"""Apache TVM as an engine: `tvm` or `tvm/cuda`, with the default pipeline for the target and no tuning.

It needs the packages apache-tvm and onnx.
"""

import importlib
import os
from typing import Any

from conversions import from_array, read_onnx, to_array
from isorun_worker import Call, DeviceError, Engine, Identity, Model, Value, serve


class Tvm(Engine):
    def __init__(self, device: str, threads: int) -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError("TVM's devices are cpu and cuda")
        os.environ["TVM_NUM_THREADS"] = str(threads)
        self.tvm = importlib.import_module("tvm")
        self.frontend = importlib.import_module("tvm.relax.frontend.onnx")
        self.device = self.tvm.device(device)
        if not self.device.exist:
            raise DeviceError(f"TVM finds no {device} device")
        if device == "cpu":
            name = self.tvm.target.codegen.llvm_get_system_cpu()
            self.target = self.tvm.target.Target({"kind": "llvm", "mcpu": name, "num-cores": threads})
        else:
            name = self.device.device_name
            self.target = self.tvm.target.Target.from_device(self.device)
        self.identity = Identity("tvm", self.tvm.__version__, device, name)
        self.function: Any = None
        self.input_names: list[str] = []

    def load(self, model: Model) -> None:
        if model.precision != "model":
            raise ValueError("this adapter compiles only for the model's own precision")
        self.function = None
        proto = read_onnx(model)
        weights = {weight.name for weight in proto.graph.initializer}
        self.input_names = [port.name for port in proto.graph.input if port.name not in weights]
        relax = self.tvm.relax
        module = relax.transform.DecomposeOpsForInference()(self.frontend.from_onnx(proto))
        model.on_imported()
        executable = self.tvm.compile(module, self.target, relax_pipeline=relax.get_default_pipeline(self.target))
        self.function = relax.VirtualMachine(executable, self.device)["main"]

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        results: Any = self.bind(inputs)()
        return [from_array(result.numpy()) for result in ([results] if hasattr(results, "numpy") else results)]

    def bind(self, inputs: dict[str, Value]) -> Call:
        tensors = [self.tvm.runtime.tensor(to_array(inputs[name]), self.device) for name in self.input_names]

        def call() -> object:
            results = self.function(*tensors)
            self.device.sync()
            return results

        return call


def main() -> None:
    serve(Tvm)


if __name__ == "__main__":
    main()
