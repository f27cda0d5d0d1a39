"""Compares short chains of exact operators with NumPy: `python tests/chains --help`. See docs/internals/testing.md."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

# Jobs are processes, which inherit both settings.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.append(
    str(Path(__file__).resolve().parent.parent.parent / os.environ.get("ISORUN_BUILD_DIR", "build/release") / "python")
)

from judging import faults


def main() -> int:
    parser = argparse.ArgumentParser("chains", description="Compares isorun with NumPy on chains of exact operators.")
    parser.add_argument("--seeds", default="0:100", help="FIRST:END")
    parser.add_argument("-d", "--devices", default="cpu", help="with commas")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds, devices = range(*map(int, options.seeds.split(":"))), options.devices.split(",")

    wrong: Counter[str] = Counter()
    # A GPU's driver does not survive a fork.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for seed, found in zip(seeds, pool.map(faults, seeds, repeat(devices), chunksize=20), strict=True):
            wrong.update(found.keys())
            for device, fault in found.items():
                print(f"seed {seed} on {device}: {fault}", flush=True)
    for device in devices:
        print(f"{device}: of {len(seeds)} chains, {len(seeds) - wrong[device]} agree with NumPy")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
