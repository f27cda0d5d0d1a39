"""Files and programs from earlier releases keep working, and files from later ones are refused by their version."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from folders import BUILD, ROOT


@pytest.fixture
def version():
    return "v1"


@pytest.fixture
def run(version, tmp_path, monkeypatch):
    """Runs a program in a copy of a release's folder, and gives all that it printed."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / version, tmp_path / "copy"))
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))

    def call(*words, code=0):
        process = subprocess.run(words, capture_output=True, text=True, timeout=120)
        assert process.returncode == code, process.stdout + process.stderr
        return process.stdout + process.stderr

    return call


def load(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("device", ["vm", "cpu"])
def test_a_module_still_runs(run, device):
    x = np.arange(-20, 18, dtype=np.float32).reshape(19, 2)
    np.save("x.npy", x)
    run("isorun-rt", "run", f"{device}.isorun", "-d", device, "-i", "x.npy", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), np.maximum(x @ [[1, -2], [3, 4]], 0))


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.parametrize("device", ["vm", "cpu"])
def test_a_module_keeps_its_checks_and_its_seed(run, device):
    command = ["isorun-rt", "run", f"{device}.isorun", "-d", device, "-i", "i.npy", "--seed", "0", "-o", "out"]
    np.save("i.npy", np.int64([2, -3]))
    run(*command)
    np.testing.assert_array_equal(np.load("out/output_0.npy"), [4, 1])
    assert np.load("out/output_1.npy") == (0x6B200159 << 21 | 0x99BA4EFE >> 11) / 2**53
    np.save("i.npy", np.int64([3]))
    assert "index 3 is out of range" in run(*command, code=2)


@pytest.mark.parametrize("version", ["v2"])
def test_a_module_keeps_its_parameters_and_its_spare_room(run):
    np.savez("in.npz", x=np.float32([[1], [2]]), past=np.float32([[7], [8]]))
    run("isorun-rt", "run", "cache.isorun", "-d", "vm", "--weights", "cache.safetensors", "-i", "in.npz", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), [[7, -2], [8, -6]])


def test_expectations_still_apply_and_check_results_still_merge(run):
    run("isorun", "check", "cases", "-d", "vm", "--expect", "expectations.toml", "--json", "new.json")
    run("isorun", "report", "check.json", "--json", "old.json")
    for path in "new.json", "old.json":
        assert [result["status"] for result in load(path)["results"]] == ["pass", "expected-failure"]


def test_a_suite_keeps_its_ids_and_its_results_still_compare(run):
    run("isorun", "bench", "suite.toml", "--json", "new.json")
    assert [each["id"] for each in load("new.json")["measurements"]] == [
        each["id"] for each in load("bench.json")["measurements"]
    ]
    run("isorun", "compare", "bench.json", "bench.json")


def test_a_history_keeps_its_points(run):
    run("isorun", "report", "--history", "history.db", "--html", "page.html")
    assert load("bench.json")["measurements"][0]["id"] in Path("page.html").read_text()


def test_saved_devices_are_still_targets(run):
    run("isorun", "compile", "model.mlir", "-t", "devices.json#vm:0", "-o", "new.isorun")
    run("isorun-rt", "run", "new.isorun", "-d", "vm")


@pytest.mark.parametrize("header", ["isorun.h", ROOT / "include/isorun/isorun.h"], ids=["its own", "today's"])
def test_a_c_program_works_with_either_header(run, header):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lisorun"]
    run("cc", "-std=c99", "-Wall", "-Werror", "-include", header, "program.c", "-o", "program", *library)
    assert run("./program") == "7 6 0 0\n" * 2


def test_every_c_function_keeps_its_type(run):
    functions = re.findall(r"ISORUN_API [^;#]+;", Path("isorun.h").read_text().split("extern")[1])
    Path("again.c").write_text("\n".join(["#include <isorun/isorun.h>", *functions]))
    run("cc", "-fsyntax-only", f"-I{ROOT}/include", "again.c")
    exported = run("nm", "-D", "--defined-only", "-j", BUILD / "lib/libisorun.so").split()
    assert {re.search(r"(\w+)\(", function)[1] for function in functions} <= set(exported)


def test_a_python_program_works(run):
    assert run(sys.executable, "program.py") == "[[7.0, 6.0], [0.0, 0.0]]\n" * 3


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("vm.isorun", "run vm.isorun -d vm"),
        ("check.json", "report check.json"),
        ("bench.json", "compare bench.json bench.json"),
        ("devices.json", "compile model.mlir -t devices.json#vm:0 -o new.isorun"),
        ("suite.toml", "bench suite.toml"),
        ("expectations.toml", "check cases -d vm --expect expectations.toml"),
        ("history.db", "report --history history.db --html page.html"),
    ],
)
def test_a_newer_file_is_refused_for_its_version(run, name, command):
    path = Path(name)
    if path.suffix == ".isorun":
        path.write_bytes(path.read_bytes()[:8] + (999).to_bytes(8, "little") + bytes(100))
    elif path.suffix == ".json":
        path.write_text(json.dumps({"format": load(path).get("format"), "version": 999, "else": []}))
    elif path.suffix == ".toml":
        path.write_text("version = 999\nelse = 1\n")
    else:
        sqlite3.connect(path, isolation_level=None).execute("PRAGMA user_version = 999").connection.close()
    assert re.search(rf"{name}.* version 999, and this isorun", run("isorun", *command.split(), code=2))
