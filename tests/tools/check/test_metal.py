"""The metal device, on a stand-in for MoltenVK, and the Metal Shading Language that apple7's kernels become."""

import glob
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from folders import BUILD, ROOT
from node_tests import node_tests

NODE = node_tests()
# Contractions, rows, scans, sorts and scatters; f64, f16, int64 and bytes.
SAMPLE = [
    "test_conv_with_strides_padding",
    "test_softmax_axis_1",
    "test_cumsum_1d",
    "test_top_k",
    "test_scatternd_add",
    "test_cast_FLOAT16_to_DOUBLE",
    "test_mod_mixed_sign_int64",
    "test_matmulinteger",
]
# What SPIRV-Cross says of atomics on device addresses, if it is from before March 2024.
OLD_TRANSLATOR = "No backing variable for atomic operation"
without_moltenvk = pytest.mark.skipif(sys.platform == "darwin", reason="a Mac may have the real MoltenVK")


@pytest.fixture
def mac(space):
    loaders = glob.glob("/usr/lib/*/libvulkan.so.1")
    if not loaders:
        pytest.skip("the stand-in needs a Vulkan loader")
    stand_in = str(BUILD / "test-bin/moltenvk")
    space.environment.update(LD_LIBRARY_PATH=stand_in, REAL_VULKAN_LOADER=loaders[0], MOLTENVK_VERSION="10400")
    return space


def target_of(space, device):
    (found,) = (each for each in space.isorun("devices").report["devices"] if each["id"] == device)
    return found["target"]


def assert_translates(space, model, *options):
    """Gives the number of kernels."""
    dump = space.folder / "dump"
    shutil.rmtree(dump, ignore_errors=True)
    words = ["compile", model, "-t", "metal:apple7", "-o", "out.isorun", "--dump-ir", dump, *options]
    process = subprocess.run(**space.command(*words), capture_output=True, timeout=300)
    assert process.returncode == 0, process.stderr
    shaders = list(dump.rglob("*.spv"))
    for shader in shaders:
        source = shader.with_suffix(".metal")
        if shader.stem.endswith(("_scatter_peaks", "_scatter_sum")) and OLD_TRANSLATOR in source.read_text():
            continue
        assert "kernel void main0(" in source.read_text(), model
        assert "double" not in source.read_text(), model
        if shutil.which("xcrun"):
            subprocess.run(["xcrun", "metal", "-std=metal3.0", "-fsyntax-only", source], check=True)
    return len(shaders)


@without_moltenvk
@pytest.mark.parametrize("device", ["metal", "metal:apple7"])
def test_metal_never_lands_on_another_vulkan_device(space, device):
    outcome = space.isorun("run", NODE / "test_add/model.onnx", "-d", device)
    assert outcome.code == 3
    assert "MoltenVK" in outcome.err


def test_an_old_moltenvk_is_refused(mac):
    mac.environment["MOLTENVK_VERSION"] = "10300"
    outcome = mac.isorun("devices", "--require", "metal")
    assert outcome.code == 3
    assert "MoltenVK 1.4" in outcome.err


def test_apple7_is_what_moltenvk_offers(mac):
    target = target_of(mac, "metal:0")
    assert target["kind"] == "metal"
    assert target["features"] == ["device-address", "int64", "keep-specials-16", "keep-specials-32", "small-ints"]


def test_models_run_through_a_portability_driver(mac):
    outcome = mac.check(devices="metal,metal:apple7", paths=[NODE / name for name in SAMPLE])
    assert outcome.code == 0, outcome.out
    assert [result["status"] for result in outcome.report["results"]] == ["pass"] * 2 * len(SAMPLE)


@pytest.mark.parametrize("name", SAMPLE)
def test_kernels_translate(space, name):
    assert assert_translates(space, NODE / name / "model.onnx") > 0


def test_a_kernel_with_atomics_is_translated_or_says_why_not(space):
    assert_translates(space, ROOT / "benchmarks/models/scatter_add.skeleton")
    source = next((space.folder / "dump").glob("*scatter_peaks.metal")).read_text()
    assert "atomic_fetch_max" in source or source.startswith("#error")


@pytest.mark.long
def test_every_kernel_of_the_node_tests_translates(space):
    assert sum(assert_translates(space, model) for model in sorted(NODE.glob("*/model.onnx"))) > 1000


@pytest.mark.long
@pytest.mark.parametrize("skeleton", sorted(ROOT.glob("benchmarks/models/*.skeleton")), ids=lambda path: path.stem)
def test_every_kernel_of_the_benchmarks_translates(space, skeleton):
    model = onnx.load_from_string(skeleton.read_bytes())
    for tensor in model.graph.initializer:
        if tensor.doc_string.startswith("stripped"):
            values = np.resize(np.arange(1, 8), tensor.dims).astype(
                onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            )
            tensor.raw_data = values.tobytes()
    onnx.save(model, space.folder / "model.onnx")
    assert assert_translates(space, "model.onnx") > 0
