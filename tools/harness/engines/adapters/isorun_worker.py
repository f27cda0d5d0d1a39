"""The worker protocol, for engines that are driven from Python. docs/checking/worker-protocol.md describes it.

An adapter subclasses Engine and calls serve. This module needs only the standard library.
"""

import array
import gc
import json
import os
import resource
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

VERSION = 1

# The element types that NumPy has, by their names here and there.
NUMPY_TYPES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}

# The others, with their numbers in ONNX and their widths in bits.
NARROW_TYPES = {
    "bf16": (16, 16),
    "f8e4m3fn": (17, 8),
    "f8e4m3fnuz": (18, 8),
    "f8e5m2": (19, 8),
    "f8e5m2fnuz": (20, 8),
    "u4": (21, 4),
    "i4": (22, 4),
    "f4e2m1": (23, 4),
    "f8e8m0": (24, 8),
    "u2": (25, 2),
    "i2": (26, 2),
    "f6e2m3": (27, 6),
    "f6e3m2": (28, 6),
}


@dataclass
class Tensor:
    """Little-endian and row-major. Elements of under 8 bits take a byte each, signed ones sign-extended."""

    type: str
    shape: list[int]
    data: bytes


@dataclass
class Strings:
    shape: list[int]
    strings: list[str]


# A list is a sequence, and None an empty optional.
Value = Tensor | Strings | list["Value"] | None


@dataclass
class Identity:
    engine: str
    version: str
    kind: str
    name: str = ""
    vendor: str = ""
    driver: str = ""
    software: bool = False
    capabilities: list[str] = field(default_factory=list)


@dataclass
class Definition:
    """A model as a PyTorch module, which `function(name)` in the Python file gives."""

    file: str
    function: str
    name: str


@dataclass
class Generation:
    """What is timed of a language model: a batch of prompts of that length, or else each of the tokens after them."""

    batch: int
    length: int
    times_prompt: bool


@dataclass
class Model:
    path: str
    # If not None, stands in for what the file holds.
    contents: bytes | None
    precision: str
    # To be called when importing is over and compiling starts.
    on_imported: Callable[[], None]
    # Sizes that will not change, by the names of dimensions.
    dimensions: dict[str, int] = field(default_factory=dict)
    # If not None, the only inputs that will be run.
    examples: dict[str, Value] | None = None
    definition: Definition | None = None
    generation: Generation | None = None


@dataclass
class Port:
    name: str
    type: str
    # -1 for an open size.
    shape: list[int]


@dataclass
class Compilation:
    # 0 if all the time of loading is to count.
    seconds: float = 0
    counters: dict[str, int] = field(default_factory=dict)
    # Needed for a model that is not ONNX.
    inputs: list[Port] = field(default_factory=list)


Call = Callable[[], object]


class DeviceError(Exception):
    """The device is missing or lost. The worker is replaced."""


class Engine(ABC):
    identity: Identity

    @abstractmethod
    def load(self, model: Model) -> Compilation | None: ...

    @abstractmethod
    def run(self, inputs: dict[str, Value]) -> list[Value]: ...

    def bind(self, inputs: dict[str, Value]) -> Call:
        """What is timed: a whole call on the inputs of the last run, with the wait for the device.

        Converting the inputs and moving them to the device belongs here, outside the call.
        """
        return lambda: self.run(inputs)

    def expected(self) -> list[Value] | None:
        """For an engine that has weights of its own: the plain f32 answer to the last run."""
        return None

    def device_bytes(self) -> int:
        """The device memory in use; 0 if it is not known."""
        return 0


def decode(value: dict[str, Any], blobs: list[bytes]) -> Value:
    if value["kind"] == "tensor":
        return Tensor(value["type"], value["shape"], blobs[value["blob"]])
    if value["kind"] == "strings":
        return Strings(value["shape"], value["strings"])
    if value["kind"] == "sequence":
        return [decode(item, blobs) for item in value["items"]]
    return None


def encode(value: Value, blobs: list[bytes]) -> dict[str, Any]:
    if isinstance(value, Tensor):
        blobs.append(value.data)
        return {"kind": "tensor", "type": value.type, "shape": value.shape, "blob": len(blobs) - 1}
    if isinstance(value, Strings):
        return {"kind": "strings", **asdict(value)}
    if isinstance(value, list):
        return {"kind": "sequence", "items": [encode(item, blobs) for item in value]}
    return {"kind": "none"}


def decode_named(values: list[dict[str, Any]], blobs: list[bytes]) -> dict[str, Value]:
    return {value["name"]: decode(value, blobs) for value in values}


def pin_to_cores(cores: set[int]) -> None:
    if not hasattr(os, "sched_getaffinity") or not cores <= os.sched_getaffinity(0):
        raise DeviceError(f"this machine does not offer all of the cores {sorted(cores)}")
    os.sched_setaffinity(0, cores)


def peak_resident_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Here getrusage would also count the peak of the process that started this one.
    with open("/proc/self/status") as status:
        return next((int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:")), 0)


def time_calls(call: Call, seconds: float) -> bytes:
    times = array.array("d")
    clock = time.perf_counter
    gc.disable()
    end = clock() + seconds
    while not times or clock() < end:
        start = clock()
        call()
        times.append(clock() - start)
    gc.enable()
    return times.tobytes()


class Worker:
    def __init__(self, open_engine: Callable[[str, int], Engine]) -> None:
        self.open_engine = open_engine
        self.inputs: dict[str, Value] = {}
        self.call: Call | None = None
        self.interpreter_bytes = 0
        # What an engine prints goes to standard error, so that it cannot pass for a reply.
        self.output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def send(self, header: dict[str, Any], *blobs: bytes) -> None:
        line = json.dumps({**header, "blobs": [len(blob) for blob in blobs]}, ensure_ascii=False)
        self.output.writelines([line.encode(errors="replace"), b"\n", *blobs])
        self.output.flush()

    def open(self, request: dict[str, Any]) -> None:
        if request["protocol"] != VERSION:
            raise ValueError(f"this worker speaks version {VERSION} of the protocol")
        if "cores" in request:
            pin_to_cores(set(request["cores"]))
        self.interpreter_bytes = peak_resident_bytes()
        try:
            self.engine = self.open_engine(request["device"], request["threads"])
        except ImportError as error:
            raise DeviceError(f"{error} in {sys.executable}; install it, or set ISORUN_PYTHON") from error
        self.send({"type": "opened", "identity": asdict(self.engine.identity), "architecture": os.uname().machine})

    def load(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        def announce() -> None:
            self.send({"type": "stage", "stage": "compile"})

        contents = blobs[request["model"]] if "model" in request else None
        model = Model(request["path"], contents, request["precision"], announce, request.get("dimensions", {}))
        if "examples" in request:
            model.examples = decode_named(request["examples"], blobs)
        if given := request.get("definition"):
            model.definition = Definition(given["file"], given["function"], given["name"])
        if given := request.get("generation"):
            model.generation = Generation(given["batch"], given["length"], given["times_prompt"])
        self.call = None
        self.send({"type": "loaded", **asdict(self.engine.load(model) or Compilation())})

    def run(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        self.inputs, self.call = decode_named(request["inputs"], blobs), None
        start = time.perf_counter()
        values = self.engine.run(self.inputs)
        reply: dict[str, Any] = {"type": "outputs", "seconds": time.perf_counter() - start}
        results: list[bytes] = []
        for key, outputs in ("outputs", values), ("expected", self.engine.expected()):
            if outputs is not None:
                reply[key] = [encode(value, results) for value in outputs]
        self.send(reply, *results)

    def time(self, request: dict[str, Any]) -> None:
        self.call = self.call or self.engine.bind(self.inputs)
        self.send({"type": "timed", "times": 0}, time_calls(self.call, request["seconds"]))

    def usage(self) -> None:
        host_bytes = peak_resident_bytes() - self.interpreter_bytes
        self.send({"type": "used", "peak_host_bytes": host_bytes, "peak_device_bytes": self.engine.device_bytes()})

    def answer(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        try:
            match request["type"]:
                case "open":
                    self.open(request)
                case "load":
                    self.load(request, blobs)
                case "run":
                    self.run(request, blobs)
                case "time":
                    self.time(request)
                case "usage":
                    self.usage()
                case other:
                    raise ValueError(f'a "{other}" request is unknown')
        except Exception as error:
            cause = "device" if isinstance(error, DeviceError) else "model"
            self.send({"type": "error", "cause": cause, "message": str(error).strip() or repr(error)})


def serve(open_engine: Callable[[str, int], Engine]) -> None:
    """Answers requests until the input ends. `open_engine` is given the device's name and a thread count."""
    worker = Worker(open_engine)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        worker.answer(request, [sys.stdin.buffer.read(size) for size in request.get("blobs", [])])
