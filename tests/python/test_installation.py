import shutil
import subprocess
import sys

import numpy as np
import pytest
from folders import BUILD, ROOT
from tiny_decoder import TinyDecoder


@pytest.fixture
def prefix(call, tmp_path):
    """An installation that has been moved."""
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    yield (tmp_path / "first").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "moved")


@pytest.mark.parametrize("library", ["libisorun.so", "libisorun-runtime.so"])
def test_a_library_exports_the_header_and_nothing_else(call, library):
    declarations = (ROOT / "include/isorun/isorun.h").read_text().split("\nISORUN_API ")[1:]
    declared = {text.partition("(")[0].split()[-1] for text in declarations}
    assert (
        set(call("nm", "-D", "--defined-only", "-j", BUILD / "lib" / library).split()) - {"isorun_private_compiler"}
        == declared
    )
    assert "LLVM" not in call("ldd", BUILD / "lib" / library)


def test_llvm_is_in_the_library_alone(call):
    assert "_ZN4llvm" in call("nm", "-j", BUILD / "lib/libisorun.so")
    assert "_ZN4llvm" not in call("nm", "-j", BUILD / "bin/isorun")


def test_a_cmake_project_embeds_the_runtime(call, prefix, square, tmp_path):
    call("cmake", "-S", ROOT / "examples/embed", "-B", "embed", f"-DCMAKE_PREFIX_PATH={prefix}", "-GNinja")
    call("cmake", "--build", "embed")
    call(prefix / "bin/isorun", "compile", square, "-o", "square.isorun")
    assert call("embed/embed", "square.isorun", "1.5", "-2") == "2.25\n4\n"
    refusal = subprocess.run([tmp_path / "embed/embed", square, "1", "2"], capture_output=True, text=True, timeout=60)
    assert refusal.returncode == 2
    assert "has no compiler" in refusal.stderr

    decoder = TinyDecoder()
    call(prefix / "bin/isorun", "compile", decoder.write_gguf(tmp_path / "model.gguf"), "-o", "model.isorun")
    tokens = [int(line) for line in call("embed/generate", "model.isorun", "6", "3", "14", "15").split()]
    assert len(tokens) == 6
    decoder.require_greedy([3, 14, 15], tokens)


def test_pkg_config_finds_the_compiler(call, prefix, square):
    folder = next(prefix.rglob("pkgconfig"))
    flags = call("pkg-config", "--cflags", "--libs", "isorun", PKG_CONFIG_PATH=folder).split()
    call("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", ROOT / "examples/embed/embed.c", *flags, "-o", "embed")
    assert call("./embed", square, "3", "4", LD_LIBRARY_PATH=folder.parent) == "9\n16\n"


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_runs_a_model_from_python_and_the_command_line(call, square, tmp_path, source):
    package = f"git+file://{ROOT}"
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, timeout=3600, PYTHONPATH="")
        (package,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "fresh")
    call("fresh/bin/pip", "install", package, timeout=3600, PYTHONPATH="")
    script = "import isorun; print(isorun.InferenceSession('square.onnx').run(None, {'x': [[2, 3]]})[0].tolist())"
    assert call("fresh/bin/python", "-c", script, PYTHONPATH="") == "[[4.0, 9.0]]\n"
    np.save(tmp_path / "x.npy", np.array([[2, 3]], np.float32))
    call("fresh/bin/isorun", "run", square, "-i", "x=x.npy", "-o", "out")
    assert np.load(tmp_path / "out/output_0.npy").tolist() == [[4, 9]]
