"""The engines under comparison. Each runs in processes of its own, and is idle while another is timed."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cases import BenchmarkError, Case, saved_outputs

HERE = Path(__file__).resolve().parent
#: At f16 an answer's relative L2 error may be this large, or twice PyTorch's own.
F16_ERROR_LIMIT = 1e-2
#: The relative L2 error between compiled and eager PyTorch at f32.
F32_ERROR_LIMIT = 1e-3

Command = Sequence[object]


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-15:])


def run(command: Command) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(f"`{' '.join(words)}` ended with {result.returncode}:\n{last_lines(result.stderr)}")
    return result.stdout


def seconds_for(command: Command) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


@dataclass(frozen=True)
class Sample:
    median_ms: float
    peak_bytes: int = 0


class Engine(ABC):
    """One case on one engine."""

    def __init__(self, label: str, case: Case, scratch: Path) -> None:
        self.label = label
        self.case = case
        self.folder = Path(tempfile.mkdtemp(dir=scratch))

    @abstractmethod
    def prepare(self) -> None:
        """Does the slow work that may run beside that of other engines."""

    @abstractmethod
    def measure(self, repeat: int) -> Sample:
        """Warms up and times `repeat` calls. Raises BenchmarkError if the answer is wrong."""

    def close(self) -> None:
        """Lets go of processes and large files."""
        for path in self.folder.iterdir():
            path.unlink()

    def _run_with_peak(self, command: Command) -> tuple[Any, int]:
        """The JSON that a command prints, and its peak resident memory."""
        peak = self.folder / "peak"
        printed = run([sys.executable, "-I", "-S", HERE / "peak_memory.py", peak, *command])
        return json.loads(printed), int(peak.read_text())


class Isorun(Engine):
    def __init__(
        self, case: Case, scratch: Path, binaries: Path, device: str, precision: str = "f32", threads: int | None = None
    ) -> None:
        super().__init__(f"isorun {device} {precision}", case, scratch)
        self.binaries = binaries
        self.device = device
        self.precision = precision
        self.thread_flags = [] if threads is None else ["--threads", threads]
        self.module = self.folder / "model.isorun"
        self.f16_error_limit = F16_ERROR_LIMIT

    def compile_command(self) -> Command:
        precision = "model" if self.precision == "f32" else self.precision
        flags = ["-t", self.device, "--precision", precision, "--no-cache", "-o", self.module]
        return [self.binaries / "isorun", "compile", self.case.model, *flags]

    def prepare(self) -> None:
        run(self.compile_command())

    def measure(self, repeat: int) -> Sample:
        files = ["--input-dir", self.case.data, "-o", self.folder, "--format", "npy"]
        flags = ["-d", self.device, *self.thread_flags, "--repeat", repeat, "--json", "-"]
        report, peak = self._run_with_peak([self.binaries / "isorun-rt", "run", self.module, *files, *flags])
        if self.precision == "f32":
            self.case.check(saved_outputs(self.folder))
        else:
            self.case.check_norm(saved_outputs(self.folder), self.f16_error_limit)
        return Sample(report["median_ms"], peak)


class OnnxRuntime(Engine):
    def __init__(self, case: Case, scratch: Path, threads: int) -> None:
        super().__init__("ONNX Runtime", case, scratch)
        self.threads = threads

    def prepare(self) -> None:
        # Plain arrays spare the peer the memory of the onnx package.
        inputs = self.case.tensors("input")
        (self.folder / "input_names.json").write_text(json.dumps([name for name, _ in inputs]))
        for n, (_, array) in enumerate(inputs):
            np.save(self.folder / f"input_{n}.npy", array)

    def measure(self, repeat: int) -> Sample:
        peer = [sys.executable, HERE / "onnxruntime_peer.py", self.case.model, self.folder]
        report, peak = self._run_with_peak([*peer, "--threads", self.threads, "--repeat", repeat])
        self.case.check(saved_outputs(self.folder))
        return Sample(report["median_ms"], peak - report["interpreter_bytes"])


class Torch(Engine):
    """The case's architecture in PyTorch. It has weights of its own, so it is checked against its eager f32 answer."""

    def __init__(self, case: Case, scratch: Path, models: Path, precision: str, mode: str, threads: int) -> None:
        super().__init__(f"torch.compile {precision}", case, scratch)
        self.precision = precision
        self.arguments = [str(models), case.name, "--precision", precision, "--mode", mode]
        self.threads = threads
        self.process: subprocess.Popen[str] | None = None
        self.description = ""
        self.relative_error = 0.0

    def prepare(self) -> None:
        limits = dict.fromkeys(["OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], str(self.threads))
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, str(HERE / "torch_peer.py"), *self.arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=limits | os.environ,
            )
        ready = self._reply()
        shapes = [list(array.shape) for _, array in self.case.tensors("input")]
        if ready["input_shapes"] != shapes:
            raise BenchmarkError(f"its inputs have shapes {ready['input_shapes']}, but the case's have {shapes}")
        error = ready["relative_error"]
        if not math.isfinite(error) or (self.precision == "f32" and error > F32_ERROR_LIMIT):
            raise BenchmarkError(f"its relative error against eager f32 is {error:.2g}")
        self.description, self.relative_error = ready["description"], error

    def measure(self, repeat: int) -> Sample:
        assert self.process and self.process.stdin
        if self.process.poll() is None:
            print(repeat, file=self.process.stdin, flush=True)
        return Sample(self._reply())

    def close(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()
        super().close()

    def _reply(self) -> Any:
        assert self.process and self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise BenchmarkError(f"the peer stopped:\n{last_lines((self.folder / 'log').read_text())}")
        return json.loads(line)
