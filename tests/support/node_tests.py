"""ONNX's node tests as the folders that `isorun check` reads. The onnx package holds only the code that makes them.

Run as a program, this prints where they are.
"""

import fcntl
import json
import shutil
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from folders import ROOT

_BFLOAT16 = 16


def _encode(value: Any, port: Any) -> bytes:
    from onnx import numpy_helper

    if not hasattr(value, "SerializeToString"):
        convert: Any = {
            "tensor_type": numpy_helper.from_array,
            "sequence_type": numpy_helper.from_list,
            "optional_type": numpy_helper.from_optional,
        }[port.type.WhichOneof("value")]
        value = convert(value, port.name)
    return bytes(value.SerializeToString())


def _tolerance(case: Any) -> dict[str, Any]:
    """That of ONNX's own runner, which allows a bfloat16 output two units in the last place."""
    coarse = {
        str(place): {"rtol": max(case.rtol, 2**-6)}
        for place, port in enumerate(case.model.graph.output)
        if port.type.tensor_type.elem_type == _BFLOAT16
    }
    return {"rtol": case.rtol, "atol": case.atol, "outputs": coarse}


def _write(case: Any, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps(_tolerance(case)))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        for role, values, ports in ("input", inputs, graph.input), ("output", outputs, graph.output):
            for place, (value, port) in enumerate(zip(values, ports, strict=False)):
                (data_set / f"{role}_{place}.pb").write_bytes(_encode(value, port))


def node_tests() -> Path:
    """The folder of the cases, which the first call for a release of onnx fills."""
    home = ROOT / "build" / f"onnx-{version('onnx')}"
    home.mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "node").exists():
            from onnx.backend.test.case.node import collect_testcases

            shutil.rmtree(home / "partial", ignore_errors=True)
            # Many cases overflow or divide by zero on purpose.
            with warnings.catch_warnings(action="ignore"):
                for case in collect_testcases():
                    _write(case, home / "partial" / case.name)
            (home / "partial").rename(home / "node")
    return home / "node"


if __name__ == "__main__":
    print(node_tests())
