"""The demo, run as a user runs it."""

import os
import re
import subprocess
import sys

import pytest
from folders import BUILD, ROOT

BINARIES = BUILD / "bin"


def run_script(script, *arguments):
    command = [sys.executable, ROOT / script, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=600, env=environment)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases") / "digits"
    run_script("examples/digits/train.py", folder).check_returncode()
    return folder


def test_every_device_reads_the_digits_and_agrees(digits):
    result = run_script("examples/digits/run_everywhere.py", BINARIES, digits)
    assert result.returncode == 0, result.stdout + result.stderr
    scores = dict(re.findall(r"^([a-z]+)\S* +(\d+) of 500", result.stdout, re.MULTILINE))
    assert {"cpu", "vm"} <= scores.keys()
    assert all(int(score) >= 480 for score in scores.values())
    assert "devices agree" in result.stdout
