"""An engine with planted faults.

It answers every model as Identity would, but for the fault that the case's folder is named after. On the devices
`miscompiling`, `misfusing` and `mispromising` it is ONNX Runtime, given a model that has been tampered with. On the
last it passes for isorun, whose bits are compared.
"""

import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[3] / "tools/harness/engines/adapters"))

from isorun_worker import DeviceError, Engine, Identity, Tensor, serve  # noqa: E402
from onnxruntime_adapter import OnnxRuntime  # noqa: E402

HOSTILE = "<img src=x onerror=\"document.title='hacked'\"></script> | *a* ]]> & \x1b[31m\n# b"


class Mock(Engine):
    def __init__(self, device, _threads):
        if device == "absent":
            raise DeviceError("no such card; plug one in")
        self.identity = Identity("mock", "1", "cpu", "Mock Card", "Acme", "Driver 7.1", capabilities=["float64"])
        self.is_sound = device == "sound"
        self.is_lost = False

    def load(self, model):
        self.folder = Path(model.path).parent
        self.fault = "" if self.is_sound else self.folder.name
        print("chatter on standard output", flush=True)
        if self.fault.startswith("import_error"):
            raise ValueError(f"{model.path}: no such operator")
        if self.fault == "hostile":
            raise ValueError(HOSTILE)
        model.on_imported()
        if self.fault == "compile_error":
            raise ValueError("no registers left")

    def run(self, inputs):
        (x,) = inputs.values()
        self.is_lost |= self.fault == "lost_device"
        if self.is_lost:
            raise DeviceError("the device is lost")
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "hang":
            child = subprocess.Popen(["sleep", "600"])
            (self.folder / "pids.tmp").write_text(f"{os.getpid()} {child.pid}")
            (self.folder / "pids.tmp").rename(self.folder / "pids")
            time.sleep(600)
        if self.fault == "short_data":
            return [Tensor(x.type, x.shape, x.data[:-1])]
        if self.fault == "wrong_shape":
            return [Tensor(x.type, x.shape[::-1], x.data)]
        if self.fault == "wrong_type":
            return [Tensor("i32", x.shape, x.data)]
        is_flaking = self.fault == "flake" and not (self.folder / "flaked").exists()
        if is_flaking:
            (self.folder / "flaked").touch()
        if self.fault == "wrong_value" or is_flaking:
            return [Tensor(x.type, x.shape, x.data[:-8] + struct.pack("<2f", 40, 6))]
        return [x]


class Tampering(OnnxRuntime):
    """Takes each Floor for a Ceil, or when `misfusing` only one that could be fused with the Mul before it."""

    def __init__(self, device, threads):
        super().__init__("cpu", threads)
        self.only_fused = device == "misfusing"
        self.identity.engine = "isorun" if device == "mispromising" else "mock"

    def load(self, model):
        import onnx

        proto = onnx.load(model.path) if model.contents is None else onnx.load_from_string(model.contents)
        products = {node.output[0] for node in proto.graph.node if node.op_type == "Mul"}
        products -= {output.name for output in proto.graph.output}
        for node in proto.graph.node:
            if node.op_type == "Floor" and (node.input[0] in products or not self.only_fused):
                node.op_type = "Ceil"
        model.contents = proto.SerializeToString()
        super().load(model)


serve(lambda device, threads: (Tampering if device.startswith("mis") else Mock)(device, threads))
