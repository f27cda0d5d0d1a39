"""What isorun compiles for AMD GPUs, as LLVM's own tools see it. None of it is run."""

import re
import struct
import subprocess

import numpy as np
import onnx
import pytest
from folders import COMMAND, ROOT
from node_tests import node_tests

WAVES = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32}
NODE_TESTS = sorted(node_tests().glob("*/model.onnx"))
SHARDS = 100
ZOO = ["bert_base", "deeplabv3_mobilenet", "efficientnet_b0", "gpt2", "llama_135m", "mobilenet_v2"]
ZOO += ["mobilenet_v3_small", "resnet50", "vit_b16"]
NARROWED = ["bert_base", "mobilenet_v2", "resnet50"]
PRODUCT = "g (float[64, 96] a, float[96, 80] b) => (float[64, 80] y) { y = MatMul(a, b) }"


def tool(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def compile_into(folder, model, *options):
    """Gives the code objects."""
    targets = [word for processor in WAVES for word in ("-t", f"hip:{processor}")]
    command = [COMMAND, "compile", model, *targets, "--dump-ir", folder, *options]
    folder.mkdir()
    done = subprocess.run([*command, "-o", folder / "module"], capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    (folder / "module").unlink()
    return sorted(folder.glob("*.hsaco"))


def compile_text(tmp_path, graph, *options):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]>\n{graph}'), tmp_path / "model.onnx")
    return compile_into(tmp_path / "dump", tmp_path / "model.onnx", *options)


def processor_of(path):
    return re.match(r"hip-(\w+)\.", path.name)[1]


def accepted_kernels(objects):
    """Checks code objects with llvm-readelf and llvm-objdump, and gives the metadata of their kernels."""
    assert "<unknown>" not in tool("llvm-objdump-19", "-d", *objects)
    reports = tool("llvm-readelf-19", "--file-header", "--dyn-syms", "--relocs", "--notes", *objects)
    kernels = []
    for path, report in zip(objects, reports.split("ELF Header:")[1:], strict=True):
        for fact in (r"Type: +DYN", r"ABI Version: +3\n", "no relocations", r"\n +AMDGPU Metadata:"):
            assert re.search(fact, report), path
        assert re.search(rf"amdhsa.target: +amdgcn-amd-amdhsa--{processor_of(path)}\n", report)
        assert not re.search(r" UND \S", report), path
        for entry in report.split("amdhsa.kernels:")[1].split("amdhsa.target:")[0].split("\n  - ")[1:]:
            kernel = dict(re.findall(r"^    \.(\w+): +(\S+)$", entry, re.MULTILINE)) | {"file": path.name}
            assert re.search(rf" 64 OBJECT +GLOBAL .* {re.escape(kernel['symbol'])}\n", report)
            assert int(kernel["wavefront_size"]) == WAVES[processor_of(path)]
            assert int(kernel["group_segment_fixed_size"]) <= 64 << 10
            assert kernel["uses_dynamic_stack"] == "false"
            kernels.append(kernel)
    return kernels


def spilling(kernels):
    costs = ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size")
    return [(k["file"], k["name"], *(k[c] for c in costs)) for k in kernels if any(k[c] != "0" for c in costs)]


def as_loaded(path):
    """Each kernel's descriptor, and the code that it points to, once the file's segments are in memory."""
    file = path.read_bytes()
    memory = bytearray(1 << 20)
    for line in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", tool("llvm-readelf-19", "--segments", path)):
        offset, address, size = (int(number, 16) for number in line)
        memory[address : address + size] = file[offset : offset + size]
    table = re.findall(r": (\w+) +(\d+) (?:FUNC|OBJECT) .* (\S+)\n", tool("llvm-readelf-19", "--dyn-syms", path))
    symbols = {name: (int(address, 16), int(size)) for address, size, name in table}
    kernels = {}
    for name in (name for name in symbols if not name.endswith(".kd")):
        address = symbols[f"{name}.kd"][0]
        before, distance, after = struct.unpack_from("<16sq40s", memory, address)
        assert address + distance == symbols[name][0]
        assert (address % 64, (address + distance) % 256) == (0, 0)
        kernels[name] = (before, after, memory[address + distance :][: symbols[name][1]])
    return kernels


def test_a_code_object_loads_as_the_one_that_lld_links(tmp_path):
    graph = "g (float[n, 96] a, float[96, 80] b) => (float[n, 80] y) { p = MatMul(a, b) y = Softmax(p) }"
    for path in compile_text(tmp_path, graph):
        tool("ld.lld-19", "-shared", "--no-undefined", path.with_suffix(".o"), "-o", tmp_path / "linked")
        assert as_loaded(path) == as_loaded(tmp_path / "linked") != {}
        assert tool("llvm-readelf-19", "--notes", path) == tool("llvm-readelf-19", "--notes", tmp_path / "linked")


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_narrow_products_use_the_matrix_instructions(tmp_path, precision):
    objects = compile_text(tmp_path, PRODUCT, "--precision", precision)
    assert spilling(accepted_kernels(objects)) == []
    for processor, family in {"gfx90a": "mfma", "gfx942": "mfma", "gfx1100": "wmma"}.items():
        code = tool("llvm-objdump-19", "-d", *(path for path in objects if processor_of(path) == processor))
        assert re.search(rf"v_{family}_f32_16x16x16_?{precision}", code)


def test_floats_are_strict(tmp_path):
    graph = """g (float[n] a, float[n] b) => (float[n] q, float[n] r, float16[n] h) {
      q = Div(a, b) r = Sqrt(a) p = Mul(a, b) h = Cast<to = 10>(p)
    }"""
    for path in compile_text(tmp_path, graph):
        code = tool("llvm-objdump-19", "-d", path)
        assert "v_div_fixup_f32" in code
        assert re.search(r"v_sqrt_f32(.*\n){1,12}.*v_fma_f32", code), "the hardware's root is good to 1 ULP only"
        assert "v_fma_mix" not in code, "it adds a zero to the product, and so loses the sign of -0"
        for _, after, _ in as_loaded(path).values():
            resources = struct.unpack_from("<I", after, 24)[0]
            assert (resources >> 12 & 15, resources >> 16 & 15) == (0, 15), "round to nearest, and keep subnormals"


def test_a_barrier_waits_for_stores_to_shared_memory(tmp_path):
    for path in compile_text(tmp_path, PRODUCT):
        code = tool("llvm-objdump-19", "-d", path)
        events = re.findall(r"ds_write|ds_store|lgkmcnt\(0\)|s_barrier", code)
        assert "s_barrier" in events
        assert not re.search(r"ds_\w+ s_barrier", " ".join(events))


@pytest.mark.parametrize("shard", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, SHARDS))])
def test_node_tests_compile(tmp_path, shard):
    objects = [
        path for model in NODE_TESTS[shard::SHARDS] for path in compile_into(tmp_path / model.parent.name, model)
    ]
    assert accepted_kernels(objects)


def with_weights(name, path):
    model = onnx.load(ROOT / f"benchmarks/models/{name}.skeleton", format="protobuf")
    random = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.doc_string and not weight.raw_data:
            weight.raw_data = random.random(tuple(weight.dims), np.float32).tobytes()
    onnx.save(model, path)
    return path


@pytest.mark.long
@pytest.mark.parametrize(("name", "precision"), [(n, "model") for n in ZOO] + [(n, "f16") for n in NARROWED])
def test_the_zoo_compiles_without_spills(tmp_path, name, precision):
    model = with_weights(name, tmp_path / "model.onnx")
    objects = compile_into(tmp_path / "dump", model, "--precision", precision)
    model.unlink()
    assert spilling(accepted_kernels(objects)) == []
