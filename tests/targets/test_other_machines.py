"""Modules on processors other than this one, under QEMU."""

import functools
import json
import platform
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from folders import BUILD, ROOT

BIN = BUILD / "bin"
LONG = pytest.mark.long
MACHINES = [
    "armv8.2",
    "armv8.6",
    "cortex-a53",
    *(pytest.param(name, marks=LONG) for name in ("riscv64", "riscv64v", "riscv64v-256", "riscv32")),
]
EVERY_VARIANT = ["x86-64-v2", "x86-64-v3", "x86-64-v4", "armv8.2", "riscv64", "riscv64v", "riscv32"]

pytestmark = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="QEMU's user mode is not installed")


def run(*words, folder=ROOT):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, cwd=folder, timeout=3600)


def succeed(*words, folder=ROOT):
    process = run(*words, folder=folder)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@functools.cache
def cross_build(preset):
    succeed("cmake", "--preset", preset)
    succeed("cmake", "--build", "--preset", preset, "--target", "isorun-rt")
    return ROOT / "build" / preset


def runtime_on(architecture, processor):
    if architecture != "x86_64":
        program = cross_build(architecture) / "bin/isorun-rt"
        return [f"qemu-{architecture}", "-L", f"/usr/{architecture}-linux-gnu", "-cpu", processor, program]
    if platform.machine() != "x86_64":
        pytest.skip("no preset builds the runtime for x86-64")
    return ["qemu-x86_64", "-cpu", processor, BIN / "isorun-rt"]


def write_product(folder, row_type=np.int8, weight_type=np.int8, weight_zero=0):
    """A case that multiplies integers over their whole range by constant weights. Gives its input and output."""
    random = np.random.default_rng(0)
    x, w = (
        random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
        for kind, shape in ((row_type, (19, 70)), (weight_type, (70, 27)))
    )
    y = (x.astype(np.int32) - 3) @ (w.astype(np.int32) - weight_zero)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g ({x.dtype}[19,70] x) => (int32[19,27] y)'
        "{ y = MatMulInteger(x, w, x_zero, w_zero) }"
    )
    for name, value in ("w", w), ("x_zero", np.array(3, row_type)), ("w_zero", np.array(weight_zero, weight_type)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for name, value in ("input", x), ("output", y):
        onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / f"test_data_set_0/{name}_0.pb")
    return x, y


def compile_for(folder, *profiles):
    targets = [word for name in profiles for word in ("-t", name if name == "vm" else f"cpu:{name}")]
    succeed(BIN / "isorun", "compile", "model.onnx", *targets, "-o", "model.isorun", folder=folder)


def run_module(folder, runtime, *options):
    return run(*runtime, "run", "model.isorun", "--input-dir", "test_data_set_0", "-o", ".", *options, folder=folder)


@pytest.mark.parametrize("machine", MACHINES)
def test_integer_products_are_exact_in_every_form(machine, tmp_path):
    for row_type in np.int8, np.uint8:
        for weight_type, zero in (np.int8, 0), (np.uint8, 0), (np.uint8, 128), (np.uint8, 100):
            name = f"{row_type.__name__}_{weight_type.__name__}_{zero}"
            write_product(tmp_path / name, row_type, weight_type, zero)
    assert "8 of 8 results" in succeed("scripts/test_emulated.sh", machine, tmp_path).stdout


def test_armv8_6_multiplies_bf16(tmp_path):
    random = np.random.default_rng(0)
    x, w = (random.integers(-16, 17, shape).astype(np.float32) / 8 for shape in ((19, 71), (71, 27)))
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]> g (float[19,71] x) => (float[19,27] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    options = ["-t", "cpu:armv8.6", "--precision", "bf16", "-o", "model.isorun"]
    succeed(BIN / "isorun", "compile", "model.onnx", *options, folder=tmp_path)
    succeed(*runtime_on("aarch64", "max"), "run", "model.isorun", "-i", "x=x.npy", "-o", ".", folder=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), x @ w)


@pytest.mark.parametrize(("weight_type", "instruction"), [(np.int8, "neon.sdot"), (np.uint8, "neon.udot")])
def test_armv8_2_multiplies_bytes_with_dot_products(weight_type, instruction, tmp_path):
    write_product(tmp_path, np.uint8, weight_type)
    options = ["-t", "cpu:armv8.2", "-o", "model.isorun", "--dump-ir", "."]
    succeed(BIN / "isorun", "compile", "model.onnx", *options, folder=tmp_path)
    assert any(instruction in path.read_text() for path in tmp_path.glob("*.ll"))


@pytest.mark.parametrize(
    ("architecture", "processor", "chosen"),
    [
        ("x86_64", "Nehalem", "cpu:x86-64-v2"),
        ("x86_64", "Haswell", "cpu:x86-64-v3"),
        ("x86_64", "core2duo", "vm"),
        ("aarch64", "cortex-a76", "cpu:armv8.2"),
        ("aarch64", "cortex-a53", "vm"),
        pytest.param("riscv64", "rv64", "cpu:riscv64", marks=LONG),
        pytest.param("riscv64", "rv64,v=true,vext_spec=v1.0,vlen=512", "cpu:riscv64v", marks=LONG),
    ],
)
def test_a_module_of_many_variants_runs_the_best_and_says_which(architecture, processor, chosen, tmp_path):
    _, y = write_product(tmp_path)
    compile_for(tmp_path, "vm", *EVERY_VARIANT)
    for options in [], ["-d", "auto"]:
        process = run_module(tmp_path, runtime_on(architecture, processor), "--json", "-", *options)
        assert process.returncode == 0, process.stderr
        assert json.loads(process.stdout)["target"] == chosen
        assert f"with the code for {chosen}" in process.stderr
        np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), y)


@pytest.mark.parametrize(
    ("architecture", "processor", "profile", "reason"),
    [
        ("x86_64", "Nehalem", "x86-64-v3", "lacks avx, avx2"),
        ("x86_64", "Haswell", "x86-64-v4", "avx512f"),
        ("x86_64", "Haswell", "armv8.2", "it is for aarch64, and the device is x86-64"),
        ("aarch64", "cortex-a53", "armv8.2", "lacks dotprod, fullfp16, lse"),
        pytest.param("riscv64", "rv64", "riscv64v", "lacks v;", marks=LONG),
    ],
)
def test_code_that_cannot_run_is_refused_by_what_is_missing(architecture, processor, profile, reason, tmp_path):
    write_product(tmp_path)
    runtime = runtime_on(architecture, processor)
    # Bytecode does not stand in for a device that was asked for by name.
    for profiles, options in ([profile], []), ([profile], ["-d", "auto"]), ([profile, "vm"], ["-d", "cpu"]):
        compile_for(tmp_path, *profiles)
        process = run_module(tmp_path, runtime, *options)
        assert process.returncode == 3
        assert reason in process.stderr


def test_bench_times_through_the_emulator(tmp_path):
    write_product(tmp_path)
    *launcher, program = runtime_on("aarch64", "cortex-a76")
    options = ["--launcher", " ".join(launcher), "--runtime", program, "--rounds", 1, "--seconds", 0.01]
    assert "AArch64 processor" in succeed(BIN / "isorun", "bench", tmp_path, *options, "--json", "-").stdout


def boot_firmware(folder):
    memory = "__flash=0x80000000", "__flash_size=1M", "__ram=0x80100000", "__ram_size=256K", "__heap_end=__stack-16K"
    succeed(
        *("riscv64-unknown-elf-gcc", "-march=rv32imafc", "-mabi=ilp32f", "--specs=picolibcpp.specs"),
        *("--oslib=semihost", "--crt0=semihost", *(f"-Wl,--defsym={setting}" for setting in memory)),
        *("-I", ROOT / "include", ROOT / "examples/embed/bare_metal.c"),
        *(cross_build("riscv32") / "lib/libisorun-runtime.a", "-o", "firmware"),
        folder=folder,
    )
    return run(ROOT / "scripts/qemu_riscv32.sh", folder / "firmware")


@LONG
def test_firmware_runs_a_module_through_the_c_api_and_gets_errors_as_statuses(tmp_path):
    x, y = write_product(tmp_path)
    x.tofile(tmp_path / "input.bin")
    compile_for(tmp_path, "riscv32")
    process = boot_firmware(tmp_path)
    assert (process.returncode, (process.stdout + process.stderr).strip()) == (0, y.tobytes().hex())

    module = tmp_path / "model.isorun"
    module.write_bytes(module.read_bytes()[:-1])
    process = boot_firmware(tmp_path)
    assert process.returncode == 2
    assert "damaged or truncated" in process.stdout + process.stderr

    compile_for(tmp_path, "riscv64")
    process = boot_firmware(tmp_path)
    assert process.returncode == 3
    assert "it is for riscv64, and the device is riscv32" in process.stdout + process.stderr
