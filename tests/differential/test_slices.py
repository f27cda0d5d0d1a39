"""Runs the differential tester as a user would. A failure prints the folder of a small case for `isorun check`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("seeds", "devices"),
    [
        ("0:60", "cpu,sim:sm_90,vm/unoptimised"),
        ("60:80", "vm/reproducible,sim:sm_90a/reproducible"),
        pytest.param("23300:26300", "vm/reproducible,sim:sm_90a/reproducible", marks=pytest.mark.long),
        pytest.param("26300:26600", "vulkan/reproducible", marks=pytest.mark.long),
        pytest.param("0:20000", "cpu", marks=pytest.mark.long),
        pytest.param("20000:23000", "sim:sm_90,vm,cpu/unoptimised", marks=pytest.mark.long),
        pytest.param("23000:23300", "vulkan,vulkan:min", marks=pytest.mark.long),
    ],
)
def test_random_graphs_get_the_right_answers(seeds, devices, tmp_path):
    jobs = min(os.cpu_count() or 1, 16)
    arguments = ["--seeds", seeds, "--devices", devices, "--jobs", str(jobs), "--output", tmp_path]
    process = subprocess.run([sys.executable, Path(__file__).parent, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    counts = re.findall(r"of (\d+) graphs, (\d+) agree with ONNX Runtime", process.stdout)
    assert len(counts) == len(devices.split(","))
    assert all(int(agreeing) > 0.95 * int(total) for total, agreeing in counts), process.stdout
