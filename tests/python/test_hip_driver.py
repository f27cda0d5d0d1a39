"""The host's side of the hip device, seen from a stand-in for HIP that shows a gfx1036, a gfx942 and a gfx1100."""

import json
import os
import re
import subprocess
import sys

import pytest
from folders import BUILD

STAND_IN = BUILD / "test-bin/stand-in-hip"

# The hook does the work of the model's one kernel.
SQUARE = """
import ctypes as c, json, sys
import numpy as np, isorun

hip = c.CDLL("libamdhip64.so.7")
x = np.arange(6000, dtype=np.float32).reshape(-1, 2)
launches = []

def device():
    index = c.c_int()
    hip.hipGetDevice(c.byref(index))
    return index.value

@c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_char_p, c.c_uint, c.c_uint, c.c_uint, c.POINTER(c.POINTER(c.c_uint64)))
def hook(image, name, groups, threads, shared_bytes, arguments):
    buffers = [np.ctypeslib.as_array(c.cast(arguments[i][0], c.POINTER(c.c_float)), x.shape) for i in (0, 1)]
    source, result = buffers if np.array_equal(buffers[0], x) else buffers[::-1]
    result[:] = source * source
    launches.append({"device": device(), "magic": c.string_at(image + 1, 3).decode(), "shared_bytes": shared_bytes})
    return 0

c.c_void_p.in_dll(hip, "stand_in_hook").value = c.cast(hook, c.c_void_p).value
hip.hipSetDevice(2)
session = isorun.InferenceSession(sys.argv[1], device="hip:1")
assert np.array_equal(session.run(None, {"x": x})[0], x * x)
del session
print(json.dumps({"launches": launches, "device": device(), "live": hip.stand_in_live_objects()}))
"""


def command(*arguments, library=STAND_IN, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": str(library), "HIP_VISIBLE_DEVICES": ""} | variables
    arguments = [BUILD / "bin/isorun", *arguments]
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=120)


def test_every_gpu_is_described_with_or_without_a_profile():
    devices = json.loads(command("devices", "--json", "-").stdout)["devices"]
    gpus = [device for device in devices if device["id"].startswith("hip:")]
    assert {(gpu["driver"], gpu["memory_bytes"]) for gpu in gpus} == {("HIP 7.1", 1 << 30)}
    targets = [gpu["target"] for gpu in gpus]
    assert [target["architecture"] for target in targets] == ["gfx1036", "gfx942", "gfx1100"]
    assert [target["subgroup_size"] for target in targets] == [32, 64, 32]
    assert [target["compute_units"] for target in targets] == [1, 228, 42]
    assert ["cooperative-f16-16x16x16" in target["features"] for target in targets] == [False, True, True]


def test_a_session_works_on_its_own_gpu_and_leaves_nothing_behind(square, call):
    seen = json.loads(call(sys.executable, "-c", SQUARE, square, LD_LIBRARY_PATH=str(STAND_IN), HIP_VISIBLE_DEVICES=""))
    assert seen == {"launches": [{"device": 1, "magic": "ELF", "shared_bytes": 0}], "device": 2, "live": 0}


def test_a_profile_gives_the_times_between_events(square):
    done = command("run", square, "-d", "hip:0", "--profile")
    assert done.returncode == 0, done.stderr
    assert re.search(r"1250.0 .* k0_map", done.stdout)


def test_code_for_another_gpu_is_refused(square, tmp_path):
    assert command("compile", square, "-t", "hip:gfx1100", "-o", tmp_path / "m.isorun").returncode == 0
    assert command("run", tmp_path / "m.isorun", "-d", "hip:2").returncode == 0
    done = command("run", tmp_path / "m.isorun", "-d", "hip:1")
    assert done.returncode != 0
    assert "it is for gfx1100, and the device is gfx942" in done.stderr


def test_a_library_with_no_gpu_says_so(square):
    assert "HIP finds no AMD GPU" in command("devices", HIP_VISIBLE_DEVICES="-1").stdout
    done = command("run", square, "-d", "hip", HIP_VISIBLE_DEVICES="-1")
    assert done.returncode == 3
    assert "HIP finds no AMD GPU" in done.stderr


def test_an_old_library_is_named_as_the_cause(square, tmp_path):
    if "cannot open" not in command("run", square, "-d", "hip", library=tmp_path).stderr:
        pytest.skip("a HIP library is installed")
    # Any library without the functions of ROCm 6 will do.
    (tmp_path / "libamdhip64.so.5").symlink_to(BUILD / "test-bin/stand-in/libcuda.so.1")
    done = command("run", square, "-d", "hip", library=tmp_path)
    assert done.returncode == 3
    assert "older than ROCm 6" in done.stderr


def test_auto_passes_over_a_gpu_that_has_no_code_generator(square, tmp_path):
    note = "auto passes over hip:0 (stand-in): no code can be made for gfx950"
    done = command("run", square, "-d", "auto", STAND_IN_FIRST_GPU="gfx950", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stderr
    assert note in done.stderr and "running on hip:1" in done.stderr
    for arguments in ["compile", "-o", tmp_path / "m.isorun"], ["inspect"]:
        done = command(*arguments, square, "-t", "auto", STAND_IN_FIRST_GPU="gfx950", CUDA_VISIBLE_DEVICES="")
        assert note in done.stderr and "hip:gfx942" in done.stdout
    assert "passes over" not in command("run", square, "-d", "auto").stderr
    assert 'architecture "gfx950"' in command("run", square, "-d", "hip:0", STAND_IN_FIRST_GPU="gfx950").stderr


def test_python_warns_of_a_gpu_that_auto_passes_over(square, call):
    program = """
import sys, warnings, isorun
with warnings.catch_warnings(record=True, action="always") as seen:
    print(isorun.InferenceSession(sys.argv[1], device="auto").device)
    isorun.compile(sys.argv[1], "auto")
    isorun.InferenceSession(sys.argv[1], device="hip:1")
print(*(warning.message for warning in seen), sep="\\n")
"""
    variables = {"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "", "STAND_IN_FIRST_GPU": "gfx1153"}
    lines = call(sys.executable, "-c", program, square, LD_LIBRARY_PATH=str(STAND_IN), **variables).splitlines()
    warning = "auto passes over hip:0 (stand-in): no code can be made for gfx1153, which LLVM 19 does not know"
    assert lines == ["hip:1", warning, warning]


def test_auto_takes_every_gpu_that_llvm_knows(square):
    listed = subprocess.run(["llc-19", "-march=amdgcn", "-mcpu=help"], input="", capture_output=True, text=True).stderr
    processors = re.findall(r"^  (gfx(?:9[0-9a-f]{2}|1\d{3})) .* processor", listed, re.MULTILINE)
    assert len(processors) > 20
    for processor in processors:
        done = command("inspect", square, "-t", "auto", STAND_IN_FIRST_GPU=processor, CUDA_VISIBLE_DEVICES="")
        assert f"hip:{processor} " in done.stdout, done.stderr
