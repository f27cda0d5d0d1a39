"""IREE as an engine: `iree/cpu`, `iree/vulkan` or `iree/cuda`.

It needs the packages iree-base-compiler, iree-base-runtime and onnx.
"""

import importlib
import importlib.metadata
from typing import Any

from conversions import read_onnx
from isorun_worker import (
    NARROW_TYPES,
    NUMPY_TYPES,
    Call,
    Compilation,
    DeviceError,
    Engine,
    Identity,
    Model,
    Tensor,
    Value,
    serve,
)

# Each device's driver, and the flags that compile for it.
DEVICES = {
    "cpu": (
        "local-task",
        [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
        ],
    ),
    "vulkan": ("vulkan", ["--iree-hal-target-device=vulkan"]),
    "cuda": ("cuda", ["--iree-hal-target-device=cuda"]),
}
SOFTWARE_DEVICES = ("llvmpipe", "swiftshader")
LONGEST_DIAGNOSTIC = 600


def first_diagnostic(report: str) -> str:
    """The compiler's report goes on to print the IR and its command line."""
    lines = report.splitlines()
    line = next((line for line in lines if "error: " in line), " ".join(lines))
    return line.split("error: ", 1)[-1][:LONGEST_DIAGNOSTIC]


class Iree(Engine):
    def __init__(self, device: str, threads: int) -> None:
        # Imported late, so that their absence is reported through the protocol.
        self.runtime = importlib.import_module("iree.runtime")
        self.compiler = importlib.import_module("iree.compiler")
        self.importer = importlib.import_module("iree.compiler.extras.onnx_importer")
        self.ir = importlib.import_module("iree.compiler.ir")
        self.onnx = importlib.import_module("onnx")
        self.numpy = importlib.import_module("numpy")
        if device not in DEVICES:
            raise ValueError(f"IREE's devices are {', '.join(DEVICES)}")
        driver, self.flags = DEVICES[device]
        self.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
        try:
            name = self.runtime.get_driver(driver).query_available_devices()[0]["name"]
            self.config = self.runtime.Config(driver)
        except Exception as error:
            raise DeviceError(f"IREE finds no {driver} device: {error}") from error
        self.identity = Identity(
            "iree",
            importlib.metadata.version("iree-base-compiler"),
            device,
            driver if device == "cpu" else name,
            software=any(word in name.lower() for word in SOFTWARE_DEVICES),
        )
        self.function: Any = None
        self.input_names: list[str] = []
        self.output_types: list[int] = []

    def to_mlir(self, proto: Any) -> bytes:
        with self.ir.Context() as context:
            info = self.importer.ModelInfo(proto)
            module = info.create_module(context=context).operation
            self.importer.NodeImporter.define_function(info.main_graph, module).import_all()
            module.verify()
            self.input_names = list(info.main_graph.input_map)
            text: bytes = module.get_asm(binary=True, assume_verified=True)
            return text

    def load(self, model: Model) -> Compilation:
        if model.precision != "model":
            raise ValueError("this adapter compiles only for the model's own precision")
        self.function = None
        proto = self.onnx.shape_inference.infer_shapes(read_onnx(model), data_prop=True)
        proto.graph.name = "main"
        self.output_types = [output.type.tensor_type.elem_type for output in proto.graph.output]
        source = self.to_mlir(proto)
        model.on_imported()
        try:
            flags = [*self.flags, "--iree-input-demote-f64-to-f32=false"]
            binary = self.compiler.compile_str(source, input_type="onnx", extra_args=flags)
        except self.compiler.CompilerToolError as error:
            raise ValueError(first_diagnostic(str(error))) from error
        module = self.runtime.VmModule.copy_buffer(self.config.vm_instance, binary)
        self.function = self.runtime.load_vm_module(module, self.config)["main"]
        return Compilation(counters={"module_bytes": len(binary)})

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        if unknown := inputs.keys() - set(self.input_names):
            raise ValueError(f"IREE takes {', '.join(sorted(unknown))} as constant")
        results = self.function(*(self.to_array(inputs[name]) for name in self.input_names))
        results = results if isinstance(results, tuple | list) else [results]
        return [self.from_array(result, number) for result, number in zip(results, self.output_types, strict=True)]

    def bind(self, inputs: dict[str, Value]) -> Call:
        device = self.config.device
        arrays = [self.runtime.asdevicearray(device, self.to_array(inputs[name])) for name in self.input_names]
        # A function that is compiled with the default options returns when its results are ready.
        return lambda: self.function(*arrays)

    def numpy_type(self, name: str) -> Any:
        if name in NUMPY_TYPES:
            return self.numpy.dtype(NUMPY_TYPES[name])
        return self.onnx.helper.tensor_dtype_to_np_dtype(NARROW_TYPES[name][0])

    def to_array(self, value: Value) -> Any:
        if not isinstance(value, Tensor):
            raise ValueError("this adapter passes only tensors of numbers")
        return self.numpy.frombuffer(value.data, self.numpy_type(value.type)).reshape(value.shape)

    def to_host(self, result: Any) -> Any:
        """Through a staging buffer: IREE's own transfer imports memory that is not aligned as Vulkan needs."""
        runtime, device = self.runtime, self.config.device
        view = result._buffer_view
        source = view.get_buffer()
        if self.identity.kind != "vulkan" or source.byte_length() == 0:
            return result.to_host()
        staging = device.allocator.allocate_buffer(
            memory_type=int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
            allowed_usage=int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
            allocation_size=source.byte_length(),
        )
        semaphore = device.create_semaphore(0)
        ready, copied = (runtime.HalFence.create_at(semaphore, step) for step in (0, 1))
        device.queue_copy(source, staging, wait_semaphores=ready, signal_semaphores=copied)
        copied.wait()
        return staging.map().asarray(view.shape, result.dtype).copy()

    def from_array(self, result: Any, onnx_type: int) -> Tensor:
        array = self.to_host(result)
        declared = self.onnx.helper.tensor_dtype_to_np_dtype(onnx_type)
        # IREE's integers have no sign, and its bools are bytes.
        if array.dtype.kind in "iub" and declared.kind in "iub" and array.itemsize == declared.itemsize:
            array = array.view(declared)
        name = next(name for name in (*NUMPY_TYPES, *NARROW_TYPES) if self.numpy_type(name) == array.dtype)
        return Tensor(name, list(array.shape), array.tobytes())


def main() -> None:
    serve(Iree)


if __name__ == "__main__":
    main()
