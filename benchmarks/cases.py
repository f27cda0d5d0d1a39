"""Cases in the layout of ONNX's test data, and the checks that outputs must pass before a time counts."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]


class BenchmarkError(Exception):
    """An engine failed or gave a wrong answer, so it has no figure."""


def numbered_files(folder: Path, stem: str, suffix: str) -> list[Path]:
    count = len(list(folder.glob(f"{stem}_*{suffix}")))
    return [folder / f"{stem}_{n}{suffix}" for n in range(count)]


def saved_outputs(folder: Path) -> list[Array]:
    return [np.load(path) for path in numbered_files(folder, "output", ".npy")]


@dataclass(frozen=True)
class Case:
    """A folder with model.onnx, test_data_set_0/{input,output}_N.pb and, optionally, tolerances in data.json."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def data(self) -> Path:
        return self.folder / "test_data_set_0"

    def tensors(self, stem: str) -> list[tuple[str, Array]]:
        """The "input" or "output" tensors with their names, which may be empty."""
        protos = [onnx.load_tensor(path) for path in numbered_files(self.data, stem, ".pb")]
        return [(proto.name, onnx.numpy_helper.to_array(proto)) for proto in protos]

    def check(self, outputs: list[Array]) -> None:
        """Integers must be equal, and floats within the case's tolerance."""
        settings = self.folder / "data.json"
        given = json.loads(settings.read_text()) if settings.exists() else {}
        for n, (got, want) in enumerate(self._beside_expected(outputs)):
            if np.issubdtype(want.dtype, np.floating):
                right = np.isclose(got, want, given.get("rtol", 1e-3), given.get("atol", 1e-5), equal_nan=True)
            else:
                right = got == want
            if not right.all():
                raise BenchmarkError(f"output {n}: {np.count_nonzero(~right)} of {right.size} elements are wrong")

    def check_norm(self, outputs: list[Array], limit: float) -> None:
        """The relative L2 error of each output must be at most `limit`."""
        for n, (got, want) in enumerate(self._beside_expected(outputs)):
            exact = want.astype(np.float64)
            error, size = np.linalg.norm(got - exact), np.linalg.norm(exact)
            if not error <= limit * size:
                raise BenchmarkError(f"output {n}: the relative error {error / size:.2g} is over {limit:.2g}")

    def _beside_expected(self, outputs: list[Array]) -> list[tuple[Array, Array]]:
        expected = [array for _, array in self.tensors("output")]
        got, want = ([f"{a.dtype}{list(a.shape)}" for a in arrays] for arrays in (outputs, expected))
        if got != want:
            raise BenchmarkError(f"the outputs are {', '.join(got)}, not {', '.join(want)}")
        return list(zip(outputs, expected, strict=True))
