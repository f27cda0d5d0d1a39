"""ONNX Runtime as an engine: `onnxruntime`, `onnxruntime/cuda`, or `onnxruntime/isorun[:DEVICE]` for the plug-in."""

import ctypes
import math
import os
from typing import Any

from conversions import from_array, to_array
from isorun_worker import (
    NARROW_TYPES,
    NUMPY_TYPES,
    Call,
    DeviceError,
    Engine,
    Identity,
    Model,
    Strings,
    Tensor,
    Value,
    serve,
)

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
PLUGIN = "IsorunExecutionProvider"
TYPES_BY_ONNX_NUMBER = {number: name for name, (number, _) in NARROW_TYPES.items()}
FATAL_ONLY = 4


def pack(tensor: Tensor) -> bytes:
    """The elements as ONNX stores them, filled up to their unpacked length."""
    bits = NARROW_TYPES[tensor.type][1]
    if bits >= 8:
        return tensor.data
    packed = bytearray(len(tensor.data))
    for place, element in enumerate(tensor.data):
        packed[place * bits // 8] |= (element % (1 << bits)) << (place * bits % 8)
    return bytes(packed)


def unpack(name: str, shape: list[int], address: int) -> Tensor:
    bits = NARROW_TYPES[name][1]
    count = math.prod(shape)
    data = ctypes.string_at(address, (count * bits + 7) // 8)
    if bits >= 8:
        return Tensor(name, shape, data)
    sign = 1 << (bits - 1) if name.startswith("i") else 0
    fields = ((data[place * bits // 8] >> (place * bits % 8)) % (1 << bits) for place in range(count))
    return Tensor(name, shape, bytes(((field ^ sign) - sign) % 256 for field in fields))


class OnnxRuntime(Engine):
    def __init__(self, device: str, threads: int) -> None:
        # Imported late, so that their absence is reported through the protocol.
        import numpy
        import onnxruntime

        self.numpy: Any = numpy
        self.ort: Any = onnxruntime
        self.threads = threads
        self.session: Any = None
        self.offer: Any = None
        if device.partition(":")[0] == "isorun":
            self.provider, self.offer = PLUGIN, self.find_offer(device.partition(":")[2] or "cpu")
            device = self.offer.ep_metadata["device"].partition(":")[0]
        elif device not in PROVIDERS:
            raise ValueError(f"ONNX Runtime's devices are {', '.join(PROVIDERS)} and isorun[:DEVICE]")
        else:
            self.provider = PROVIDERS[device]
            if self.provider not in self.ort.get_available_providers():
                raise DeviceError(f"this build of ONNX Runtime has no {self.provider}")
        self.identity = Identity("onnxruntime", self.ort.__version__, device, self.provider)

    def find_offer(self, device: str) -> Any:
        import isorun

        self.ort.register_execution_provider_library(PLUGIN, isorun.onnxruntime_plugin_path())
        for offer in self.ort.get_ep_devices():
            if offer.ep_name == PLUGIN and offer.ep_metadata["device"] in (device, f"{device}:0"):
                return offer
        raise DeviceError(f"the plug-in does not offer {device}")

    def load(self, model: Model) -> None:
        if model.precision != "model":
            raise ValueError("ONNX Runtime computes only in the model's own precision")
        options = self.ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = FATAL_ONLY
        for name, size in model.dimensions.items():
            options.add_free_dimension_override_by_name(name, size)
        if model.contents is not None:
            folder = os.path.dirname(os.path.abspath(model.path))
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self.session = None
        providers = None
        if self.offer is not None:
            options.add_provider_for_devices([self.offer], {"threads": str(self.threads), "cache": ""})
        else:
            providers = [(self.provider, {"use_tf32": 0} if self.identity.kind == "cuda" else {})]
        source = model.contents or model.path
        self.session = self.ort.InferenceSession(source, options, providers, enable_fallback=False)
        if self.provider not in self.session.get_providers():
            raise DeviceError(f"{self.provider} did not start")

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        feeds = {name: self.to_feed(value) for name, value in inputs.items()}
        types = " ".join(output.type for output in self.session.get_outputs())
        if not any(narrow in types for narrow in ("bfloat16", "float8", "float6", "float4", "int4", "int2")):
            return [self.from_result(result) for result in self.session.run(None, feeds)]
        # `run` gives NumPy arrays, which cannot hold these types.
        values = {
            name: feed if isinstance(feed, self.ort.OrtValue) else self.ort.OrtValue.ortvalue_from_numpy(feed)
            for name, feed in feeds.items()
        }
        return [self.from_ort_value(result) for result in self.session.run_with_ort_values(None, values)]

    def bind(self, inputs: dict[str, Value]) -> Call:
        outputs = self.session.get_outputs()
        are_plain = all(isinstance(value, Tensor) and value.type in NUMPY_TYPES for value in inputs.values())
        # Python can bind an output to a plug-in's GPU only if it knows the output's shape.
        if self.offer is not None and self.identity.kind != "cpu":
            return super().bind(inputs)
        if not are_plain or not all(output.type.startswith("tensor") for output in outputs):
            return super().bind(inputs)
        device = self.identity.kind
        binding = self.session.io_binding()
        # The binding does not keep the arrays alive.
        self.bound = {name: self.ort.OrtValue.ortvalue_from_numpy(to_array(x), device) for name, x in inputs.items()}
        for name, value in self.bound.items():
            binding.bind_ortvalue_input(name, value)
        for output in outputs:
            binding.bind_output(output.name, device)
        return lambda: self.session.run_with_iobinding(binding)

    def to_feed(self, value: Value) -> Any:
        if isinstance(value, list):
            return [self.to_feed(item) for item in value]
        if isinstance(value, Strings):
            return self.numpy.array(value.strings, dtype=object).reshape(value.shape)
        if value is None:
            return None
        if value.type in NUMPY_TYPES:
            return to_array(value)
        number, bits = NARROW_TYPES[value.type]
        raw = self.numpy.frombuffer(pack(value), f"uint{max(bits, 8)}").reshape(value.shape).copy()
        return self.ort.OrtValue.ortvalue_from_numpy_with_onnx_type(raw, number)

    def from_result(self, result: Any) -> Value:
        if result is None:
            return None
        if isinstance(result, list):
            return [self.from_result(item) for item in result]
        if isinstance(result, dict):
            raise ValueError("the worker protocol has no maps")
        if result.dtype.kind in "OU":
            return Strings(list(result.shape), [str(item) for item in result.flat])
        return from_array(result)

    def from_ort_value(self, result: Any) -> Value:
        name = TYPES_BY_ONNX_NUMBER.get(result.element_type())
        return unpack(name, result.shape(), result.data_ptr()) if name else self.from_result(result.numpy())


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    serve(OnnxRuntime)


if __name__ == "__main__":
    main()
