"""Files as people have them, and things that go wrong around a command: each ends in the answer or a clear error."""

import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from folders import COMMAND
from onnx import numpy_helper

NEGATE = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // café
  %0 = stablehlo.negate %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
WEIGHTS = np.arange(1 << 18, dtype=np.float32)


@pytest.mark.parametrize("name", ["a b/é:0", "k=v", "-x", "../../x", 'a"b\\'])
def test_any_name_will_do_for_a_tensor_or_a_file(isorun, tmp_path, name):
    model = isorun.parse("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
    (node,) = model.graph.node
    model.graph.input[0].name = node.input[0] = name
    model.graph.output[0].name = node.output[0] = node.name = f"{name}/out"
    folder = tmp_path / "my modèles #1"
    folder.mkdir()
    path = isorun.save(model).rename(folder / "a=b é.onnx")
    x = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    np.save(folder / "c=d.npy", x)
    words = ["-i", f"{name}={folder}/c=d.npy", "-o", folder, "--format", "npz", "--no-cache", "--json", "-"]
    process = isorun.command("run", path, *words)
    assert json.loads(process.stdout)["outputs"][0]["name"] == f"{name}/out"
    np.testing.assert_array_equal(np.load(folder / "outputs.npz")[f"{name}/out"], -x)


def test_text_saved_on_windows_is_read_or_its_encoding_is_named(isorun, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(NEGATE, "utf-8-sig", newline="\r\n")
    isorun.gives(path, {"x": np.float32([1, 2])}, np.float32([-1, -2]))
    path.write_text(NEGATE, "utf-16")
    isorun.refuses(path, "UTF-16 text; save it as UTF-8")

    devices = json.dumps(json.loads(isorun.command("devices", "--json", "-").stdout), indent=1)
    path.write_text(NEGATE)
    for encoding, code, message in ("utf-8-sig", 0, ""), ("utf-16", 2, "save it as UTF-8"):
        (tmp_path / "board.json").write_text(devices, encoding, newline="\r\n")
        process = isorun.command("compile", path, "-t", f"{tmp_path}/board.json#vm:0", "-o", tmp_path / "out.isorun")
        assert (process.returncode, message in process.stderr) == (code, True), process.stderr


class Desk:
    """A model with a megabyte of weights, a cache, and a folder for what commands write."""

    def __init__(self, isorun, folder):
        model = isorun.parse(f"g () => (float[{WEIGHTS.size}] y) {{ y = Neg(w) }}")
        model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
        self.model, self.cache, self.out = isorun.save(model), folder / "cache", folder / "out"
        self.out.mkdir()

    def start(self, command, *words, limit=None):
        restrict = limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1])))
        environment = {**os.environ, "ISORUN_CACHE_DIR": str(self.cache)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([COMMAND, command, self.model, *words], env=environment, preexec_fn=restrict, **pipes)

    def finish(self, process, code=0):
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == code, errors
        return errors

    def assert_runs(self):
        errors = self.finish(self.start("run", "-o", self.out))
        np.testing.assert_array_equal(np.load(self.out / "output_0.npy"), -WEIGHTS)
        return errors


@pytest.fixture
def desk(isorun, tmp_path):
    return Desk(isorun, tmp_path)


def test_a_compile_that_is_killed_leaves_a_whole_module_or_none(isorun, desk):
    module = desk.out / "model.isorun"
    start = time.monotonic()
    desk.finish(desk.start("compile", "-o", module))
    seconds, whole = time.monotonic() - start, module.read_bytes()
    for tenths in range(11):
        module.unlink(missing_ok=True)
        process = desk.start("compile", "-o", module)
        time.sleep(seconds * tenths / 10)
        process.send_signal(signal.SIGKILL)
        process.communicate()
        assert all(file.read_bytes() == whole for file in desk.out.iterdir())


def test_a_full_disk_fails_an_output_and_only_costs_the_cache(desk):
    full = (resource.RLIMIT_FSIZE, 1 << 16)
    assert "not cached" in desk.finish(desk.start("run", limit=full))
    for words in ("run", "-o", desk.out), ("compile", "-o", desk.out / "model.isorun"):
        assert "cannot write" in desk.finish(desk.start(*words, limit=full), code=2)
    assert not [*desk.cache.iterdir(), *desk.out.iterdir()]
    desk.assert_runs()


@pytest.mark.parametrize("damage", ["emptied", "cut", "zeroed", "a folder", "a pipe"])
def test_a_damaged_cache_entry_is_not_used(desk, damage):
    desk.assert_runs()
    (entry,) = desk.cache.iterdir()
    whole = entry.read_bytes()
    entry.unlink()
    if damage == "a folder":
        entry.mkdir()
    elif damage == "a pipe":
        os.mkfifo(entry)
    else:
        middle = len(whole) // 2
        kinds = {"emptied": b"", "cut": whole[:middle], "zeroed": whole[:middle] + bytes(64) + whole[middle + 64 :]}
        entry.write_bytes(kinds[damage])
    desk.assert_runs()


def test_processes_share_one_cache(desk):
    processes = [desk.start("run", "-o", desk.out / str(n)) for n in range(4)]
    for n, process in enumerate(processes):
        assert "warning" not in desk.finish(process)
        np.testing.assert_array_equal(np.load(desk.out / f"{n}/output_0.npy"), -WEIGHTS)
    assert len(list(desk.cache.iterdir())) == 1
