"""Registers and spills from Mesa's drivers for AMD and Intel GPUs, with no such GPU. Nothing is run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mesa_counters
import onnx
import pytest
from folders import BUILD, COMMAND, ROOT

MANIFESTS = Path("/usr/share/vulkan/icd.d")
pytestmark = pytest.mark.skipif(
    not all(any(MANIFESTS.glob(driver.manifest)) for driver in (mesa_counters.RADV, mesa_counters.ANV)),
    reason="Mesa's drivers for AMD and Intel are not installed",
)
GRAPHS = {
    "square": "g (float[4096] x) => (float[4096] y) { y = Mul(x, x) }",
    "product": "g (float[1024, 512] a, float[512, 1024] b) => (float[1024, 1024] y) { y = MatMul(a, b) }",
}


@pytest.fixture
def models(tmp_path):
    for name, graph in GRAPHS.items():
        onnx.save(
            onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph), tmp_path / f"{name}.onnx"
        )
    return tmp_path


def run(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)


def count(*arguments):
    return run(sys.executable, ROOT / "benchmarks/mesa_counters.py", "--build", BUILD, *arguments)


def test_the_counters_can_be_compared(models):
    done = count(models, "-g", "navi21", "-g", "tiger-lake", "--json", models / "base.json")
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((models / "base.json").read_text())
    counters = {measurement["id"]: measurement["counters"] for measurement in results["measurements"]}
    assert counters.keys() == {f"{name}/vulkan:{gpu}/compile" for name in GRAPHS for gpu in ("navi21", "tiger-lake")}
    square, product = (counters[f"{name}/vulkan:navi21/compile"] for name in GRAPHS)
    assert 0 < square["most_registers"] <= 32 < product["most_registers"] <= 256
    assert square["spills"] == counters["square/vulkan:tiger-lake/compile"]["spills"] == 0

    square["spills"] = 17
    (models / "new.json").write_text(json.dumps(results | {"run": "another"}))
    changes = json.loads(run(COMMAND, "compare", models / "base.json", models / "new.json", "--json", "-").stdout)
    assert changes["counters"] == [{"id": "square/vulkan:navi21/compile", "counter": "spills", "base": 0, "new": 17}]


def test_spills_of_both_kinds_of_register_count():
    def kernel(registers, vector, scalar, scratch):
        names = "VGPRs", "Spilled VGPRs", "Spilled SGPRs", "Scratch size"
        return {"statistics": dict(zip(names, (registers, vector, scalar, scratch), strict=True))}

    counters = mesa_counters.counters_of(
        mesa_counters.RADV, [kernel(256, 9, 2, 512), kernel(8, 0, 0, 0), kernel(64, 0, 3, 0)]
    )
    assert counters == {"spills": 14, "spilling_kernels": 2, "most_registers": 256, "most_scratch_bytes": 512}


def test_a_bad_model_or_an_unknown_gpu_does_not_stop_the_others(models):
    (models / "damaged.onnx").write_bytes(b"\xff" * 16)
    done = count(models / "damaged.onnx", models / "square.onnx")
    assert done.returncode == 1 and "failed with" in done.stdout
    for gpu in mesa_counters.GPUS:
        assert f"{gpu}: 0 of 1 kernels spill, in 1 of 2 models" in done.stdout or f"{gpu} is left out" in done.stdout
    assert "navi21 is left out" not in done.stdout


def test_inspect_takes_portable_code_and_refuses_what_it_cannot_tell(models):
    def inspect(target, device, driver):
        assert run(COMMAND, "compile", models / "square.onnx", "-t", target, "-o", models / "m.isorun").returncode == 0
        variables = {"VK_DRIVER_FILES": str(next(MANIFESTS.glob(driver))), "RADV_FORCE_FAMILY": "navi21"}
        return run(COMMAND, "inspect", models / "m.isorun", "-t", device, "--statistics", **variables)

    assert "Spilled VGPRs 0" in inspect("vulkan:min", "vulkan", "radeon_icd*").stdout
    assert "there is no code that vulkan:0" in inspect("vm", "vulkan", "radeon_icd*").stderr
    assert "only vulkan devices give statistics" in inspect("vm", "vm", "radeon_icd*").stderr
    assert "gives no statistics" in inspect("vulkan:min", "vulkan", "lvp_icd*").stderr
