"""Compiles models' Vulkan kernels with Mesa's drivers for AMD and Intel GPUs, and counts registers and spills.

It needs no GPU and runs nothing. `gpu_suite.py --save-models DIR` writes the suite's models.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build/release"
NO_DEVICE = 3


@dataclass(frozen=True)
class Driver:
    manifest: str
    # The variable that names the GPU.
    variable: str
    # Its names for statistics. A kernel's spills are the sum of those named.
    registers: str
    spills: tuple[str, ...]
    scratch: str
    # Under the build's folder.
    preload: str = ""


RADV = Driver("radeon_icd*.json", "RADV_FORCE_FAMILY", "VGPRs", ("Spilled VGPRs", "Spilled SGPRs"), "Scratch size")
ANV = Driver(
    "intel_icd*.json",
    "STAND_IN_INTEL_GPU",
    "Max live registers",
    ("Spill Count",),
    "Scratch Memory Size",
    "test-bin/stand-in-intel/libintel_stand_in.so",
)
GPUS = {
    "vega10": (RADV, "vega10"),
    "navi21": (RADV, "navi21"),
    "navi31": (RADV, "navi31"),
    "tiger-lake": (ANV, "9a49"),
    "arc-a770": (ANV, "56a0"),
    "lunar-lake": (ANV, "64a0"),
}


class Failure(Exception):
    pass


def isorun_json(gpu: str, options: argparse.Namespace, *arguments: str | Path) -> Any:
    """Runs a command that sees this GPU alone, and gives its report."""
    driver, name = GPUS[gpu]
    manifests = os.pathsep.join(map(str, options.manifests.glob(driver.manifest)))
    if not manifests:
        raise Failure(f"{options.manifests} has no {driver.manifest}; install mesa-vulkan-drivers")
    # The driver's cache would keep every kernel, and its layer for choosing devices looks for displays.
    variables = {"VK_DRIVER_FILES": manifests, "MESA_SHADER_CACHE_DISABLE": "true", "NODEVICE_SELECT": "1"}
    variables |= {driver.variable: name} | (
        {"LD_PRELOAD": str(options.build / driver.preload)} if driver.preload else {}
    )
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [options.build / "bin/isorun", *arguments, "--json", report]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Failure(f"status {done.returncode}: {' '.join((done.stderr or done.stdout).split())[-300:]}")
        return json.loads(report.read_text(encoding="utf-8"))


def spills_of(driver: Driver, kernel: Any) -> int:
    return int(sum(kernel["statistics"][name] for name in driver.spills))


def counters_of(driver: Driver, kernels: list[Any]) -> dict[str, int]:
    """An old ANV does not tell its registers."""
    spills = [spills_of(driver, kernel) for kernel in kernels]
    counters = {"spills": sum(spills), "spilling_kernels": sum(map(bool, spills))}
    for counter, name in ("most_registers", driver.registers), ("most_scratch_bytes", driver.scratch):
        if found := [kernel["statistics"][name] for kernel in kernels if name in kernel["statistics"]]:
            counters[counter] = int(max(found))
    return counters


def measure(options: argparse.Namespace, gpu: str, model: Path) -> tuple[Any, str]:
    """Gives the results of `isorun bench` with the driver's counters added, or None, and a line about them."""
    driver, start = GPUS[gpu][0], f"{model.stem:32}{gpu:12}"
    try:
        results = isorun_json(gpu, options, "bench", model, "-d", "vulkan", "--compile-only", "--rounds", "1")
        kernels = isorun_json(gpu, options, "inspect", model, "-t", "vulkan", "--statistics")["kernels"]
    except Failure as failure:
        return None, f"{start}failed with {failure}"
    counters = counters_of(driver, kernels)
    [measurement] = results["measurements"]
    measurement["id"] = f"{model.stem}/vulkan:{gpu}/compile"
    measurement["counters"] |= counters
    spilling = [f"{kernel['kernel']} ({spills})" for kernel in kernels if (spills := spills_of(driver, kernel))]
    line = f"{start}{len(kernels):4} kernels, at most {counters.get('most_registers', '?'):>3} registers"
    return results, line + (f"; these spill: {', '.join(spilling)}" if spilling else "")


def known_gpus(options: argparse.Namespace) -> Iterator[str]:
    """RADV aborts at a GPU that it does not know, and ANV shows none."""
    for gpu in options.gpus or GPUS:
        try:
            if not any(device["id"] == "vulkan:0" for device in isorun_json(gpu, options, "devices")["devices"]):
                raise Failure(f"this Mesa shows no {gpu}")
            yield gpu
        except Failure as failure:
            if options.gpus:
                raise
            print(f"{gpu} is left out: {failure}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL", help="a model, or a folder of ONNX files")
    add("-g", "--gpu", dest="gpus", action="append", choices=GPUS, help="by default, all that this Mesa knows")
    add("--json", type=Path, metavar="FILE", help="the results, for `isorun compare` and `isorun report`")
    add("--manifests", type=Path, default="/usr/share/vulkan/icd.d", metavar="DIR", help="those of Mesa's drivers")
    add("--build", type=Path, default=BUILD, metavar="DIR")
    add("-j", "--jobs", type=int, default=1, help="how many models to compile at once")
    options = parser.parse_args()
    models = [model for path in options.models for model in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]
    try:
        gpus = list(known_gpus(options))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return NO_DEVICE

    found = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for gpu in gpus:
            counters = []
            for results, line in pool.map(functools.partial(measure, options, gpu), models):
                print(line, flush=True)
                found.append(results)
                counters += [results["measurements"][0]["counters"]] if results else []
            spilling, kernels = (sum(each[name] for each in counters) for name in ("spilling_kernels", "kernels"))
            print(f"{gpu}: {spilling} of {kernels} kernels spill, in {len(counters)} of {len(models)} models compiled")
    good = [results for results in found if results]
    if options.json and good:
        merged = good[0] | {"measurements": [results["measurements"][0] for results in good]}
        options.json.write_text(json.dumps(merged, indent=1), encoding="utf-8")
    return 0 if good and len(good) == len(found) else 1


if __name__ == "__main__":
    sys.exit(main())
