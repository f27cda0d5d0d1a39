"""Architectures through each exporter, against their framework. `scripts/test.sh --long` installs the exporters."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from folders import COMMAND, ROOT

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
# optimum needs an older transformers than the others.
OPTIMUM = ROOT / "build/optimum"
# How many architectures each must export. None takes them all.
LEAST_CASES = {
    "dynamo": 78,
    "torchscript": 78,
    "optimum": 72,
    "genai_fp32": 16,
    "genai_int4": 16,
    "genai_int4_unrounded": 16,
}
MOST_SECONDS_ON_CPU = 20


@pytest.mark.parametrize("exporter", LEAST_CASES)
def test_exports_agree_with_their_framework(exporter, tmp_path):
    if not importlib.util.find_spec("transformers") or (exporter == "optimum" and not OPTIMUM.is_dir()):
        pytest.skip("it needs the packages of scripts/requirements-long.txt and requirements-optimum.txt")
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"} | (
        {"PYTHONPATH": str(OPTIMUM)} if exporter == "optimum" else {}
    )
    subprocess.run([sys.executable, HERE / "export_cases.py", exporter, tmp_path], env=environment, check=True)
    assert len(list((tmp_path / exporter).iterdir())) >= LEAST_CASES[exporter], (
        tmp_path / f"{exporter}.json"
    ).read_text()

    report = tmp_path / "results.json"
    options = ["-d", "cpu,vulkan", "--expect", ROOT / "tests/expectations.toml", "--json", report]
    process = subprocess.run([COMMAND, "check", tmp_path / exporter, *options], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    on_cpu = [result for result in json.loads(report.read_text())["results"] if result["column"] == 0]
    assert [result["case"] for result in on_cpu if result["seconds"] > MOST_SECONDS_ON_CPU] == []
