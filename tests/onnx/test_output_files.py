"""No command loses a file that it did not write."""

import os

import numpy as np
import pytest

ONE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
TWO = "g (float[2] x) => (float[2] y, float[2] z) { y = Abs(x)  z = Relu(x) }"


@pytest.fixture
def folder(isorun, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))
    for name, text in ("a.onnx", ONE), ("b.onnx", TWO), ("bare", ONE):
        isorun.save(text).rename(name)
    np.save("x.npy", np.float32([1, -2]))
    os.symlink("a.onnx", "link.json")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "check --json a.onnx b.onnx --reference vm",
        "check --junit bare b.onnx --reference vm",
        "check b.onnx --reference vm --html x.npy",
        "check a.onnx --reference vm --markdown link.json",
        "bench --json a.onnx b.onnx --vs none",
        "compile a.onnx -o a.onnx",
        "compile b.onnx -o a.onnx",
        "compile --json a.onnx b.onnx -o b.isorun",
        "compile b.onnx -o same --json same",
        "run a.onnx --json ./a.onnx",
        "run a.onnx -i x=x.npy --json x.npy",
        "inspect b.onnx --json a.onnx",
        "strip b.onnx -o a.onnx",
        "devices --json a.onnx",
    ],
)
def test_an_output_never_replaces_a_model_or_a_tensor(isorun, folder, command):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    process = isorun.command(*command.split())
    assert process.returncode == 2
    assert "would" in process.stderr
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


def test_a_report_or_a_module_is_replaced_and_keeps_its_permissions(isorun, folder):
    words = ["-o", "out.isorun", "--json", "out.json"]
    assert isorun.command("compile", "a.onnx", *words).returncode == 0
    paths = [folder / "out.isorun", folder / "out.json"]
    before = [path.read_bytes() for path in paths]
    for path in paths:
        path.chmod(0o640)
    assert isorun.command("compile", "b.onnx", *words).returncode == 0
    assert all(path.read_bytes() != old for path, old in zip(paths, before, strict=True))
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o640, 0o640]


def test_a_folder_of_outputs_holds_those_of_the_last_run_alone(isorun, folder):
    assert isorun.command("run", "b.onnx", "-i", "x.npy", "-o", "out").returncode == 0
    (folder / "out/notes.txt").write_text("mine")
    assert isorun.command("run", "a.onnx", "-i", "x.npy", "-o", "out").returncode == 0
    assert sorted(os.listdir("out")) == ["notes.txt", "output_0.npy"]


def test_a_run_does_not_replace_its_own_input(isorun, folder):
    assert isorun.command("run", "a.onnx", "-i", "x.npy", "-o", "out").returncode == 0
    assert "would replace an input" in isorun.command("run", "a.onnx", "-i", "out/output_0.npy", "-o", "out").stderr
    np.testing.assert_array_equal(np.load(folder / "out/output_0.npy"), [-1, 2])


def test_a_cache_that_others_can_write_is_not_read(isorun, folder):
    assert isorun.command("run", "a.onnx", "-i", "x.npy").returncode == 0
    (entry,) = (folder / "cache").iterdir()
    assert isorun.command("compile", "b.onnx", "-o", "planted.isorun").returncode == 0
    entry.write_bytes((folder / "planted.isorun").read_bytes())
    entry.parent.chmod(0o777)
    process = isorun.command("run", "a.onnx", "-i", "x.npy", "-o", "out")
    assert "others can write to it" in process.stderr
    np.testing.assert_array_equal(np.load("out/output_0.npy"), [-1, 2])
