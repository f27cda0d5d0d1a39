"""Runs the tester of chains as a user would. A failure prints the shortest chain that shows it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("count", [200, pytest.param(10000, marks=pytest.mark.long)])
def test_chains_agree_with_numpy(count):
    devices = ["cpu", "vm", "vulkan"] if sys.platform == "linux" else ["cpu", "vm"]
    arguments = ["--seeds", f"0:{count}", "--devices", ",".join(devices), "--jobs", str(min(os.cpu_count() or 1, 16))]
    process = subprocess.run([sys.executable, Path(__file__).parent, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.splitlines() == [f"{name}: of {count} chains, {count} agree with NumPy" for name in devices]
