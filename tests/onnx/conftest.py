"""Runs ONNX models through the isorun command. ISORUN_DEVICE picks the device."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from folders import COMMAND

DEVICE = os.environ.get("ISORUN_DEVICE", "cpu")
TOLERANCES = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-10}


class Isorun:
    """A model is a ModelProto, a path, or the text of a graph in ONNX's syntax."""

    device = DEVICE
    seconds = 120

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def parse(text, opset=21):
        return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')

    def save(self, model):
        if isinstance(model, Path):
            return model
        model = self.parse(model) if isinstance(model, str) else model
        path = self.folder / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    @staticmethod
    def command(*arguments, program="isorun"):
        return subprocess.run([COMMAND.with_name(program), *arguments], capture_output=True, text=True, timeout=120)

    def launches(self, model, target):
        """The names of the kernels that the host program for `target` launches."""
        done = self.command("compile", self.save(model), "-t", target, "-o", os.devnull, "--dump-ir", self.folder)
        assert done.returncode == 0, done.stderr
        return re.findall(r"launch k\d+_(\w+)", next(self.folder.glob("*.host.txt")).read_text())

    def launch(self, model, inputs, options, device=DEVICE):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        command = [COMMAND, "run", self.save(model), "-d", device, "-o", folder, *options]
        for number, (name, value) in enumerate(inputs.items()):
            np.save(folder / f"input_{number}.npy", value)
            command += ["-i", f"{name}={folder}/input_{number}.npy"]
        environment = {**os.environ, "ISORUN_CACHE_DIR": str(self.folder / "cache")}
        return folder, subprocess.run(command, capture_output=True, text=True, env=environment, timeout=self.seconds)

    def run(self, model, inputs, *options, device=DEVICE):
        folder, process = self.launch(model, inputs, options, device)
        assert process.returncode == 0, process.stderr
        return [np.load(folder / f"output_{n}.npy") for n in range(len(list(folder.glob("output_*"))))]

    def gives(self, model, inputs, *expected):
        outputs = self.run(model, inputs)
        assert len(outputs) == len(expected)
        for got, want in zip(outputs, map(np.asarray, expected), strict=True):
            tolerance = TOLERANCES.get(want.dtype)
            if tolerance:
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)

    def agrees_with_onnxruntime(self, model, *input_sets):
        path = self.save(model)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        for inputs in input_sets:
            self.gives(path, inputs, *session.run(None, {name: np.asarray(x) for name, x in inputs.items()}))

    def refuses(self, model, pattern, inputs=None, *options):
        _, process = self.launch(model, inputs or {}, options)
        assert process.returncode == 2, process.stderr
        assert re.search(pattern, process.stderr), process.stderr


@pytest.fixture
def isorun(tmp_path):
    return Isorun(tmp_path)


@pytest.fixture
def floats():
    """Makes seeded f32 arrays of a given shape."""
    random = np.random.default_rng(1)
    return lambda *shape: random.standard_normal(shape).astype(np.float32)
