"""OpenVINO on the CPU as an engine: `openvino`."""

import importlib
import sys
from typing import Any

from conversions import example_shapes, from_array, to_array
from isorun_worker import Call, Engine, Identity, Model, Value, serve

# Left alone, OpenVINO computes f32 models in bf16 or f16 on processors that have those.
PRECISIONS = {"model": "f32", "f16": "f16", "bf16": "bf16"}


class OpenVino(Engine):
    def __init__(self, device: str, threads: int) -> None:
        if device != "cpu":
            raise ValueError("this adapter runs OpenVINO only on the cpu")
        # Its model converter, which is not needed, reports to Intel when it is imported.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        openvino = importlib.import_module("openvino")
        self.core = openvino.Core()
        self.threads = threads
        self.request: Any = None
        self.identity = Identity(
            "openvino", openvino.get_version().split("-")[0], device, self.core.get_property("CPU", "FULL_DEVICE_NAME")
        )

    def load(self, model: Model) -> None:
        if model.precision not in PRECISIONS:
            raise ValueError(f"OpenVINO has no {model.precision}")
        self.request = None
        graph = self.core.read_model(model.contents or model.path)
        if shapes := example_shapes(model):
            graph.reshape({port: shapes[name] for port in graph.inputs for name in port.names & shapes.keys()})
        model.on_imported()
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
            "INFERENCE_PRECISION_HINT": PRECISIONS[model.precision],
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            # Otherwise it keeps to one thread for each physical core, however many it is given.
            "ENABLE_HYPER_THREADING": True,
            # The engines that it is compared with leave their threads to the system too.
            "ENABLE_CPU_PINNING": False,
        }
        self.request = self.core.compile_model(graph, "CPU", settings).create_infer_request()

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        self.request.infer({name: to_array(value) for name, value in inputs.items()}, share_outputs=True)
        return [from_array(tensor.data) for tensor in self.request.output_tensors]

    def bind(self, inputs: dict[str, Value]) -> Call:
        # The request still holds the inputs of the last run.
        return lambda: self.request.infer(share_outputs=True)


def main() -> None:
    serve(OpenVino)


if __name__ == "__main__":
    main()
