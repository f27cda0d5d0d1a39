"""Compiles the model of train.py into one module for every device found, runs it on each, and compares the answers."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

#: How far the devices' probabilities may differ: they add in different orders.
TOLERANCE = 1e-4
SHADES = " .:+#"
PICTURES_SHOWN = 4


@dataclass(frozen=True)
class Result:
    device: str
    name: str
    median_ms: float
    probabilities: Array


def report_of(*command: object) -> Any:
    """Shows and runs a command, and gives its JSON report. Its failure ends this program, with the same exit code."""
    words = [str(word) for word in command]
    print("$", *words, flush=True)
    result = subprocess.run([*words, "--json", "-"], check=False, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def run_everywhere(binaries: Path, folder: Path) -> list[Result]:
    inventory = report_of(binaries / "isorun", "devices")
    for kind, reason in inventory["absent"].items():
        print(f"  no {kind} device: {reason}")
    # sim checks GPU kernels; nobody deploys on it.
    devices = [device["id"] for device in inventory["devices"] if device["target"]["kind"] != "sim"]

    module = folder / "model.isorun"
    targets = [word for device in devices for word in ("-t", device)]
    report_of(binaries / "isorun", "compile", folder / "model.onnx", *targets, "-o", module)

    results = []
    for device in devices:
        files = ["-i", f"images={folder / 'images.npy'}", "-o", folder]
        report = report_of(binaries / "isorun-rt", "run", module, "-d", device, *files, "--repeat", 3)
        results.append(Result(device, report["device_name"], report["median_ms"], np.load(folder / "output_0.npy")))
    return results


def show_pictures(images: Array, probabilities: Array) -> None:
    # A character is about twice as high as it is wide.
    brightness = (images[:, 0, ::2] + images[:, 0, 1::2]).clip(0, 2) / 2
    for row in np.rint(brightness * (len(SHADES) - 1)).astype(int).swapaxes(0, 1):
        print("  ".join("".join(SHADES[shade] for shade in line) for line in row))
    print("  ".join(f"{p.argmax()} ({p.max():.1%})".center(images.shape[-1]) for p in probabilities))


def show_table(results: list[Result], labels: Array, differences: list[float]) -> None:
    print(f"{'device':10}{'read correctly':>15}{'time':>12}{'difference':>12}  name")
    for result, difference in zip(results, differences, strict=True):
        correct = f"{np.count_nonzero(result.probabilities.argmax(axis=1) == labels)} of {len(labels)}"
        print(f"{result.device:10}{correct:>15}{result.median_ms:9.3f} ms{difference:12.1e}  {result.name}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="holds isorun and isorun-rt")
    parser.add_argument("folder", type=Path, help="where train.py wrote")
    arguments = parser.parse_args()

    results = run_everywhere(arguments.binaries, arguments.folder)
    first = results[0]
    differences = [float(np.abs(result.probabilities - first.probabilities).max()) for result in results]
    print()
    show_pictures(np.load(arguments.folder / "images.npy")[:PICTURES_SHOWN], first.probabilities[:PICTURES_SHOWN])
    print()
    show_table(results, np.load(arguments.folder / "labels.npy"), differences)

    if all(difference <= TOLERANCE for difference in differences):
        print(f"\nAll {len(results)} devices agree: no probability is more than {TOLERANCE} from {first.device}'s.")
        return 0
    print(f"\nThe devices disagree: a probability is more than {TOLERANCE} from {first.device}'s.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
