"""The worker protocol, for engines that are driven from Python. docs/worker-protocol.md describes it.

An adapter implements Engine and calls serve. This module needs only the standard library.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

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
class Model:
    path: str
    # If not None, stands in for what the file holds.
    contents: bytes | None
    precision: str
    # To be called when importing is over and compiling starts.
    on_imported: Callable[[], None]


class DeviceError(Exception):
    """The device is missing or lost. The worker is replaced."""


class Engine(Protocol):
    identity: Identity

    def load(self, model: Model) -> None: ...

    def run(self, inputs: dict[str, Value]) -> list[Value]: ...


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


class Worker:
    def __init__(self, open_engine: Callable[[str, int], Engine]) -> None:
        self.open_engine = open_engine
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
        try:
            self.engine = self.open_engine(request["device"], request["threads"])
        except ImportError as error:
            raise DeviceError(f"{error} in {sys.executable}; install it, or set ISORUN_PYTHON") from error
        self.send({"type": "opened", "identity": asdict(self.engine.identity)})

    def load(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        def announce() -> None:
            self.send({"type": "stage", "stage": "compile"})

        contents = blobs[request["model"]] if "model" in request else None
        self.engine.load(Model(request["path"], contents, request["precision"], announce))
        self.send({"type": "loaded"})

    def run(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        inputs = {value["name"]: decode(value, blobs) for value in request["inputs"]}
        start = time.perf_counter()
        values = self.engine.run(inputs)
        seconds = time.perf_counter() - start
        results: list[bytes] = []
        outputs = [encode(value, results) for value in values]
        self.send({"type": "outputs", "outputs": outputs, "seconds": seconds}, *results)

    def answer(self, request: dict[str, Any], blobs: list[bytes]) -> None:
        try:
            match request["type"]:
                case "open":
                    self.open(request)
                case "load":
                    self.load(request, blobs)
                case "run":
                    self.run(request, blobs)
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
