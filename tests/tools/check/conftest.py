"""Makes cases in a temporary folder, and runs `isorun check` and `isorun report` there."""

import functools
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import BUILD

BIN = BUILD / "bin"
MOCK = "mock=" + shlex.join([sys.executable, str(Path(__file__).with_name("mock_worker.py"))])
X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Outcome:
    def __init__(self, process, report):
        self.code, self.out, self.err = process.returncode, process.stdout, process.stderr
        self.report = json.loads(report.read_text()) if report.exists() else None

    def result(self, name, column=0):
        (found,) = (r for r in self.report["results"] if r["case"] == f"suite/{name}" and r["column"] == column)
        return found

    def statuses(self, column=0):
        return {r["case"].removeprefix("suite/"): r["status"] for r in self.report["results"] if r["column"] == column}


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.mock_command = MOCK.removeprefix("mock=")
        self.environment = {**os.environ, "ISORUN_PYTHON": sys.executable, "PATH": f"{BIN}:{os.environ['PATH']}"}
        self.environment.pop("ISORUN_SKIP_DEVICES", None)

    def case(self, name, graph="g (float[2,3] x) => (float[2,3] y) { y = Identity(x) }", inputs=(X,), outputs=(X,)):
        """An input or output is an array, or the message that its file is to hold."""
        folder = self.folder / (name if "/" in name else f"suite/{name}")
        folder.mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]>\n{graph}'), folder / "model.onnx")
        for prefix, values in ("input", inputs), ("output", outputs):
            for number, value in enumerate(values):
                (folder / "test_data_set_0").mkdir(exist_ok=True)
                message = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                (folder / f"test_data_set_0/{prefix}_{number}.pb").write_bytes(message.SerializeToString())
        return folder

    def cases(self, *names):
        for name in names:
            self.case(name)

    def command(self, *words):
        return {"args": ["isorun", *map(str, words)], "cwd": self.folder, "env": self.environment, "text": True}

    def isorun(self, *words, report="results.json"):
        (self.folder / report).unlink(missing_ok=True)
        process = subprocess.run(**self.command(*words, "--json", report), capture_output=True, timeout=300)
        return Outcome(process, self.folder / report)

    def check(self, *options, devices="mock", paths=("suite",), report="results.json"):
        return self.isorun("check", *paths, "-d", devices, "--engine", MOCK, *options, report=report)

    def start_check(self, *options):
        words = ["check", "suite", "-d", "mock", "--engine", MOCK, "--json", "results.json", *options]
        # A shell's background job ignores SIGINT, its children inherit that, and isorun respects it.
        restore = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(**self.command(*words), stdout=subprocess.PIPE, preexec_fn=restore)


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)
